// Push settings and subscriptions, and whom the relay dials. push.js runs these after its own.
import { once } from 'node:events';
import net from 'node:net';
import t from 'tap';
import { execute, scratch } from '../support/binary.js';
import { sleep, until } from '../support/wait.js';
import { newAccount } from './support/peers.js';
import * as push from './support/push-service.js';
import { NODUS, startNodus, startOnFakeClock } from './support/relay.js';

const { PUBLIC, VAPID, conflict, gets } = push;
await push.enterPushNetwork();
t.setTimeout(180_000);
t.jobs = 3;
const service = await push.PushService.start(t);
const SETTINGS = { ...VAPID, expo_push_url: service.expoUrl, registration: 'open' };
const ONE = ['conflicts'];

const start = async (t, settings = SETTINGS) => newAccount(await startOnFakeClock(t, settings));
const inUpperCase = (settings) =>
  Object.fromEntries(Object.entries(settings).map(([key, value]) => [key.toUpperCase(), value]));
const answering = (status, headers) => (response) =>
  response.writeHead(status, headers).end(response.req.url);

/** A TCP server that accepts and says nothing. */
async function listen(t, host, port = 0) {
  const sockets = [];
  const server = net.createServer((socket) => sockets.push(socket.on('error', () => {}).resume()));
  await once(server.listen(port, host), 'listening');
  t.teardown(() => [server.close(), sockets.forEach((socket) => socket.destroy())]);
  return { sockets, port: server.address().port };
}

t.test('without VAPID keys a browser gets 503, and the log names the settings', async (t) => {
  const { site, device } = await start(t, { expo_push_url: service.expoUrl });
  t.equal(await service.browser().offer(device), 503);
  const lines = site.log().split('\n');
  const warning = lines.find((line) => Object.keys(VAPID).every((key) => line.includes(key)));
  t.match(warning, /"level":40,/);
  const phone = await service.phone().subscribe(device);
  await device.commit(...conflict());
  await gets(t, phone, ONE, 'a phone needs no keys');
});

t.test('the VAPID variables work without the prefix', async (t) => {
  const { device } = await newAccount(await startNodus(t, {}, { env: inUpperCase(VAPID) }));
  const browser = await service.browser().subscribe(device);
  await device.commit(...conflict());
  await gets(t, browser, ONE);
});

t.test('VAPID settings that cannot work refuse the start, and the key is not shown', async (t) => {
  const { vapid_private_key: secret } = VAPID;
  const run = (change, ...args) =>
    execute(NODUS, ['--bind', '127.0.0.1:0', '--data-dir', scratch(t), ...args], {
      env: inUpperCase({ ...VAPID, ...change }),
      timeout: 15_000,
    });
  for (const [fault, change] of Object.entries({
    'no public key': { vapid_public_key: undefined },
    'no private key': { vapid_private_key: undefined },
    'no subject': { vapid_subject: undefined },
    'keys of two pairs': { vapid_public_key: push.newVapid().vapid_public_key },
    'swapped keys': { vapid_public_key: secret, vapid_private_key: VAPID.vapid_public_key },
    'a cut private key': { vapid_private_key: secret.slice(0, 30) },
    'a subject that is no URL': { vapid_subject: 'operator' },
  })) {
    const { code, stdout, stderr } = await run(change);
    t.match({ code, stderr }, { code: 1, stderr: Object.keys(change)[0] }, fault);
    t.notOk((stdout + stderr).includes(secret.slice(0, 30)), `${fault}: the key is not shown`);
  }
  const { code, stdout } = await run({}, '--check-config');
  t.match({ code, stdout }, { code: 0, stdout: 'vapid_private_key' });
  t.notOk(stdout.includes(secret), '--check-config does not show it');
});

t.test("a phone's token is kept, and is used once expo_push_url is set", async (t) => {
  const { site, device } = await newAccount(await startNodus(t, VAPID));
  const phone = await service.phone().subscribe(device);
  const browser = await service.browser().subscribe(device);
  await device.commit(...conflict());
  await gets(t, browser, ONE);
  t.match(await site.run('--check-config'), { stdout: /^expo_push_url = ""/m });
  await site.program.stop();
  device.site = await startNodus(t, SETTINGS, { dataDir: site.dataDir });
  await (await device.connect()).commit(...conflict());
  await gets(t, [phone, browser], ONE);
});

t.test('an endpoint that is not https, or a key that cannot be used, gets 400', async (t) => {
  const { device } = await start(t);
  const browser = await service.browser().subscribe(device);
  const withKey = (name, bytes) => ({
    keys: { ...browser.keys, [name]: bytes.toString('base64url') },
  });
  for (const [fault, change] of Object.entries({
    http: { endpoint: browser.endpoint.replace('https', 'http') },
    'no URL': { endpoint: 'https://' },
    'no keys': { keys: undefined },
    'a short point': withKey('p256dh', browser.ecdh.getPublicKey().subarray(0, 64)),
    'a point off the curve': withKey('p256dh', Buffer.alloc(65, 4)),
    'a short secret': withKey('auth', Buffer.alloc(15)),
    'a preference that is no boolean': { prefs: { conflicts: 'no' } },
  }))
    t.equal(await browser.offer(device, change), 400, fault);
  await device.commit(...conflict());
  await gets(t, browser, ONE, 'the refusals changed nothing');
});

t.test("a browser's subscription is keyed by its endpoint, a phone's by its device", async (t) => {
  const { device } = await start(t);
  const second = await device.another();
  const browser = await service.browser().subscribe(device);
  browser.renewKeys();
  await browser.subscribe(second);
  const replaced = await service.phone().subscribe(device);
  const others = [
    await service.browser().subscribe(second),
    await service.phone().subscribe(device),
    await service.phone().subscribe(second),
  ];
  await device.commit(...conflict());
  await gets(t, [browser, ...others], ONE);
  await gets(t, replaced, []);
});

t.test("DELETE ends one subscription, and never another account's", async (t) => {
  const { site, device } = await start(t);
  const [second, stranger] = [await device.another(), (await newAccount(site)).device];
  const gone = [await service.browser().subscribe(device), await service.phone().subscribe(device)];
  const kept = [await service.browser().subscribe(device), await service.phone().subscribe(second)];
  const ok = { status: 'ok' };
  t.strictSame(await device.ask('DELETE /devices/web-push', { endpoint: gone[0].endpoint }), ok);
  t.strictSame(await device.ask('DELETE /devices/push-token'), ok);
  await kept[0].offer(stranger, { prefs: { conflicts: false } });
  await stranger.ask('DELETE /devices/web-push', { endpoint: kept[0].endpoint });
  await stranger.ask('DELETE /devices/push-token', { token: kept[1].token, device_id: second.id });
  await device.commit(...conflict());
  await gets(t, kept, ONE);
  await gets(t, gone, []);
});

t.test("a revoked device's subscriptions go, and a new login does not revive them", async (t) => {
  const { device } = await start(t);
  const lost = await device.another();
  const gone = [await service.browser().subscribe(lost), await service.phone().subscribe(lost)];
  const kept = [await service.browser().subscribe(device), await service.phone().subscribe(device)];
  await device.ask(`DELETE /devices/${lost.id}`);
  await device.commit(...conflict());
  t.equal((await lost.logIn(device.email)).status, 200);
  await device.commit(...conflict());
  await gets(t, kept, [...ONE, ...ONE]);
  await gets(t, gone, []);
});

t.test('only a service that says so ends a subscription, and the log names none', async (t) => {
  const { site, device } = await newAccount(
    await startNodus(t, { ...SETTINGS, log_level: 'debug' }),
  );
  const browser = (answer) => Object.assign(service.browser(), { answer }).subscribe(device);
  async function phone(error) {
    const phone = service.phone();
    if (error) phone.failWith(error);
    return phone.subscribe(await device.another());
  }
  const kept = [await phone(), await browser((response) => response.destroy())];
  const gone = [await phone('DeviceNotRegistered')];
  kept.push(await phone('MessageRateExceeded'));
  for (const status of [201, 400, 403, 429, 500]) kept.push(await browser(answering(status)));
  for (const status of [404, 410]) gone.push(await browser(answering(status)));
  const uncertified = await service.browser('uncertified.test').subscribe(device);
  await device.commit(...conflict());
  await gets(t, [...kept, ...gone], ONE);
  await sleep(300);
  await device.commit(...conflict());
  await gets(t, kept, ONE);
  await gets(t, gone, []);
  await gets(t, uncertified, [], 'a certificate for another name is refused');
  await site.program.stop();
  const secrets = [...kept, ...gone, uncertified].flatMap((one) => [one.secret, one.keys?.auth]);
  const logged = [...secrets, VAPID.vapid_private_key].filter((s) => s && site.log().includes(s));
  t.strictSame(logged, []);
});

t.test('an account has at most 100 subscriptions', async (t) => {
  const { site, device } = await start(t);
  const browsers = [];
  while (browsers.length < 100) browsers.push(await service.browser().subscribe(device));
  const surplus = service.browser();
  t.equal(await surplus.offer(await device.another()), 409);
  t.equal(await browsers[0].offer(device), 200, 'one of the 100 can be renewed');
  t.equal(await service.browser().offer((await newAccount(site)).device), 200);
  await device.commit(...conflict());
  await gets(t, browsers, ONE);
  await gets(t, surplus, []);
  await device.ask('DELETE /devices/web-push', { endpoint: browsers[0].endpoint });
  t.equal(await surplus.offer(device), 200);
});

t.test('more than 100 messages reach Expo, which takes lists of up to 100', async (t) => {
  const { device } = await start(t);
  const phones = [];
  while (phones.length < 6) phones.push(await service.phone().subscribe(await device.another()));
  await device.commit(...Array.from({ length: 17 }, () => conflict()).flat());
  await gets(t, phones, Array(17).fill('conflicts'), 'each of 6 phones gets 17');
});

t.test('a loopback, private or link-local address is never dialled', async (t) => {
  const { device } = await start(t);
  const added = ['10.7.7.7', '172.16.7.7', '192.168.7.7', '100.64.7.7', '169.254.7.7', 'fd07::7'];
  added.forEach(push.addAddress);
  const addresses = ['127.0.0.1', '::1', ...added];
  const listeners = [await listen(t, addresses[0])];
  const { port } = listeners[0];
  for (const address of addresses.slice(1)) listeners.push(await listen(t, address, port));
  const names = addresses.map((address, n) => [address, `inner${n}.push.test`]);
  for (const [address, name] of names) push.setName(name, address);
  push.setName('mixed.push.test', PUBLIC, '10.7.7.7');
  const hosts = [
    ...addresses.map((address) => (net.isIPv6(address) ? `[${address}]` : address)),
    ...names.map(([, name]) => name),
    ...['localhost', 'mixed.push.test', '2130706433', '0x7f.1', '[::ffff:10.7.7.7]'],
  ];
  for (const host of hosts)
    t.match(`${await service.browser(host, port).offer(device)}`, /^(200|400)$/, host);
  const outside = await service.browser().subscribe(device);
  await device.commit(...conflict());
  await gets(t, outside, ONE);
  await sleep(700);
  const dialled = () => addresses.filter((_address, n) => listeners[n].sockets.length > 0);
  t.strictSame(dialled(), []);

  // Each listener can be reached by its name, so it was the relay that held back.
  for (const [, name] of names) net.connect(port, name).end();
  await until(() => dialled().length === addresses.length);
});

t.test('a name is judged each time it is dialled', async (t) => {
  const { device } = await start(t);
  const inner = await listen(t, '127.0.0.1', service.port);
  push.setName('moving.push.test', PUBLIC);
  const moving = await service.browser('moving.push.test').subscribe(device);
  moving.answer = answering(201, { connection: 'close' });
  const steady = await service.browser().subscribe(device);
  await device.commit(...conflict());
  await gets(t, [moving, steady], ONE);
  push.setName('moving.push.test', '127.0.0.1');
  await device.commit(...conflict());
  await gets(t, steady, ONE);
  t.equal(inner.sockets.length, 0);
});

t.test('no redirect is followed', async (t) => {
  const { device } = await start(t);
  const target = service.browser();
  const browsers = [];
  for (const status of [301, 302, 303, 307, 308]) {
    const answer = answering(status, { location: target.endpoint });
    browsers.push(await Object.assign(service.browser(), { answer }).subscribe(device));
  }
  await device.commit(...conflict());
  await gets(t, browsers, ONE);
  await gets(t, target, []);
});

t.test('a service that does not answer is dropped after 10 s, and delays nothing', async (t) => {
  const { device } = await newAccount(await startNodus(t, SETTINGS));
  const { sockets, port } = await listen(t, PUBLIC);
  await service.browser('push.test', port).subscribe(device);
  function drip({ socket }) {
    socket.write('HTTP/1.1 201 Created\r\nx-slow: ');
    const timer = setInterval(() => socket.write('x'), 1000);
    sockets.push(socket.on('close', () => clearInterval(timer)));
  }
  for (const answer of [({ socket }) => sockets.push(socket), drip])
    await Object.assign(service.browser(), { answer }).subscribe(device);
  const prompt = await service.browser().subscribe(device);
  const startMs = performance.now();
  const seconds = () => (performance.now() - startMs) / 1000;
  await device.commit(...conflict());
  await until(() => sockets.length === 3);
  await device.file(await device.addFile());
  await gets(t, prompt, ONE);
  t.ok(seconds() < 9, 'requests and other deliveries go on');
  await until(() => sockets.some(({ closed }) => closed));
  t.ok(seconds() > 9.5, `the first is dropped after ${seconds()} s`);
  await until(() => sockets.every(({ closed }) => closed));
  t.ok(seconds() < 13, `the last is dropped after ${seconds()} s`);
});

t.test(
  "one account's slow service delays no other, and a revoked device's notices are dropped",
  async (t) => {
    const { site, device } = await start(t);
    const [lost, other] = [await device.another(), (await newAccount(site)).device];
    const unanswered = [];
    const answer = (response) => unanswered.push(response);
    for (let n = 0; n < 99; n++) await Object.assign(service.browser(), { answer }).subscribe(lost);
    const prompt = await service.browser().subscribe(other);
    await device.commit(...conflict());
    await until(() => unanswered.length === 8);

    await other.commit(...conflict());
    await gets(t, prompt, ONE);
    await device.ask(`DELETE /devices/${lost.id}`);
    const kept = await service.browser().subscribe(device);
    for (const response of unanswered) response.writeHead(201).end();
    await device.commit(...conflict());
    await gets(t, kept, ONE);
    t.equal(unanswered.length, 8);
  },
);

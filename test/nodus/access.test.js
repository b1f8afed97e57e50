import { connect } from 'node:net';
import t from 'tap';
import { execute, inProject } from '../support/binary.js';
import { needs } from '../support/needs.js';
import { until } from '../support/wait.js';
import { fateOf, openAsBrowser } from './support/outcomes.js';
import { Device, PASSWORD, StorageNode, newAccount } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';
import { Socket } from './support/socket.js';

const FOREIGN = { origin: 'https://elsewhere.example' };

t.test("another site's page can change nothing, and cannot take the first account", async (t) => {
  const site = await startOnFakeClock(t, { allowed_origins: 'https://app.example' });
  const [device, node] = [new Device(site), new StorageNode(site)];
  t.has(await device.register({}, { ...FOREIGN, 'content-type': 'text/plain' }), { status: 403 });
  t.has(await device.register({}, { origin: site.url }), { status: 201 });

  for (const [route, body] of [
    ['POST /nodes/register', { node_id: node.id, public_key: node.id }],
    ['POST /auth/logout'],
    [`PATCH /devices/${device.id}`, { name: 'renamed' }],
    ['PUT /account/recovery', {}],
    [`DELETE /devices/${device.id}`],
  ])
    t.equal(await device.status(route, body, FOREIGN), 403, route);
  t.strictSame(await device.ask('GET /nodes', undefined, FOREIGN), []);

  for (const [origin, status] of [
    ['https://app.example', 201],
    ['http://app.example', 403],
    ['https://app.example.elsewhere.example', 403],
    ['http://127.0.0.1:1', 403],
    ['null', 403],
  ])
    t.equal(await device.status('POST /pairing/codes', undefined, { origin }), status, origin);
});

t.test('no peer takes an id that a fixed path would hide', async (t) => {
  const device = new Device(await startOnFakeClock(t));
  t.has(await device.register({ device_id: 'push-token' }), { status: 400 });
  await device.register();
  for (const device_id of ['push-token', 'web-push']) {
    const fields = { device_id, public_key: device.fields.device_public_key };
    t.has(await device.logIn(device.email, { device_id }), { status: 400 }, device_id);
    t.equal(await device.status('POST /devices/register', fields), 400, device_id);
  }
  t.equal((await device.ask('GET /devices')).length, 1);
});

t.test('of several session cookies, any valid one counts', async (t) => {
  const { site, device } = await newAccount(await startOnFakeClock(t));
  const revoked = device.auth.cookie;
  await device.ask('POST /auth/logout-all');
  const [valid, empty] = [device.auth.cookie, 'nodus_session='];
  for (const [cookies, status, fate] of [
    [[revoked, valid], 200, 'open'],
    [[valid, revoked], 200, 'open'],
    [[empty, 'theme=dark', valid, empty], 200, 'open'],
    [[revoked, empty, `other_${valid}`], 401, 4001],
  ]) {
    const auth = { cookie: cookies.join('; ') };
    t.equal(await device.status('GET /auth/session', undefined, auth), status);
    t.equal(await fateOf(await openAsBrowser(site, auth)), fate);
  }
});

t.test('composed and decomposed accents are the same password', async (t) => {
  const device = new Device(await startOnFakeClock(t));
  const logIn = async (password) => (await device.logIn(device.email, { password })).status;
  const [first, second] = ['crème brûlée', 'smörgåsbord'];
  await device.register({ password: first.normalize('NFC') });
  t.strictSame([await logIn(first.normalize('NFD')), await logIn('creme brulee')], [200, 401]);
  await device.ask('POST /auth/password', {
    current_password: first.normalize('NFD'),
    new_password: second.normalize('NFD'),
  });
  t.equal(await logIn(second.normalize('NFC')), 200);
});

/** Whether two senders share a rate limit. Each is `[X-Forwarded-For, the socket's address]`. */
async function countAsOne(site, first, second) {
  const ask = ([forwarded, from = '127.0.0.2']) =>
    site.call(
      'POST /auth/recovery',
      {},
      { from, headers: forwarded && { 'x-forwarded-for': forwarded } },
    );
  site.clock.skip(60_000);
  for (let spent = 0; spent < 5; spent++) await ask(first);
  return (await ask(second)).status === 429;
}

t.test('with trust_proxy, the client is the last forwarded entry and no earlier one', async (t) => {
  const site = await startOnFakeClock(t, { trust_proxy: true });
  for (const [first, second, areOne] of [
    ['192.0.2.1', '192.0.2.2', false],
    ['192.0.2.1:4711', '192.0.2.2:4711', false],
    ['198.51.100.1, 192.0.2.1:4711', '198.51.100.2,192.0.2.1:4712', true],
    ['198.51.100.1, 192.0.2.1:4711', '198.51.100.1', false],
    ['198.51.100.1, [2001:db8::1]:443', '2001:DB8:0::1', true],
    ['[2001:db8:1::1]:443', '[2001:db8:2::1]:443', false],
    ['::ffff:192.0.2.1', '192.0.2.1', true],
    ['198.51.100.1, unknown', '198.51.100.2, unknown', true],
    ['198.51.100.1, unknown', '198.51.100.1', false],
    ['198.51.100.1,', '198.51.100.2,', true],
  ])
    t.equal(await countAsOne(site, [first], [second]), areOne, `${first} and ${second}`);
});

t.test('with trusted_proxies, the client is the last entry that is not one of them', async (t) => {
  const site = await startOnFakeClock(t, { trusted_proxies: '127.0.0.2,203.0.113.0/24' });
  for (const [first, second, areOne] of [
    [['192.0.2.1'], ['192.0.2.2'], false],
    [['198.51.100.1, 192.0.2.1:4711, 203.0.113.7:80'], ['192.0.2.1'], true],
    [['192.0.2.1, 203.0.113.7'], ['192.0.2.2, 203.0.113.7'], false],
    [['[2001:db8::1]:443, 203.0.113.7'], ['2001:db8::1'], true],
    [['198.51.100.1, unknown, 203.0.113.7'], ['198.51.100.2, unknown, 203.0.113.7'], true],
    [['192.0.2.1', '127.0.0.3'], ['192.0.2.1'], false],
  ])
    t.equal(await countAsOne(site, first, second), areOne, `${first} and ${second}`);
});

t.test('with no proxy set, X-Forwarded-For is not believed', async (t) => {
  t.ok(await countAsOne(await startOnFakeClock(t), ['192.0.2.1'], ['192.0.2.2']));
});

t.test('control characters from U+0080 to U+009F do not reach the log as they are', async (t) => {
  const site = await startNodus(t);
  await t.rejects(Socket.open(site, { headers: { origin: 'https://a\x80\x9b2J\x9f.example' } }));
  await new Device(site).register({ email: 'b\x85\x9b2J@example.org' });
  await site.program.stop();
  const lines = site.log().trimEnd().split('\n').map(JSON.parse);
  t.match(
    lines.find(({ origin }) => origin),
    { origin: /^https:\/\/a.+2J.+example$/ },
  );
  t.notMatch(site.log(), /[\x80-\x9f]/);
});

const H2C = [
  'Connection: Upgrade, HTTP2-Settings',
  'Upgrade: h2c',
  'HTTP2-Settings: AAEAAEAAAAIAAAAA',
];

const statusesIn = (text) =>
  [...text.matchAll(/HTTP\/1\.1 (\d+)/g)].map(([, code]) => Number(code));
const registrationOf = ({ email, fields }) =>
  JSON.stringify({ email, password: PASSWORD, ...fields });
const headOf = (route, ...headers) =>
  [`${route} HTTP/1.1`, 'Host: relay.example', ...headers, '', ''].join('\r\n');

/** A bare connection. `answers` resolves to all that has come, once that is `count` responses. */
function rawConnection(t, { port }) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  t.teardown(() => socket.destroy());
  let text = '';
  socket.on('data', (chunk) => (text += chunk));
  return {
    send: (bytes) => socket.write(bytes),
    async answers(count) {
      await until(() => statusesIn(text).length >= count || socket.closed);
      return text;
    },
  };
}

t.test('HEAD /health answers as GET does, without the body', async (t) => {
  const site = await startOnFakeClock(t);
  const { answers, send } = rawConnection(t, site);
  send(headOf('HEAD /health') + headOf('GET /nodes'));
  t.match(await answers(2), /^HTTP\/1.1 200 OK\r\n(.+\r\n)+\r\nHTTP\/1.1 401 /);
});

t.test('an offer of h2c is ignored, and the connection serves further requests', async (t) => {
  const site = await startOnFakeClock(t, { registration: 'open' });
  const { answers, send } = rawConnection(t, site);
  const [whole, split, chunked] = [1, 2, 3].map(() => registrationOf(new Device(site)));
  const post = (framing) => headOf('POST /auth/register', ...H2C, framing);
  send(headOf('GET /health', ...H2C));
  await answers(1);
  send(post(`Content-Length: ${whole.length}`) + whole);
  await answers(2);
  send(post(`Content-Length: ${split.length}`) + split.slice(0, 10));
  await site.call('GET /health');
  send(split.slice(10));
  await answers(3);
  send(
    `${post('Transfer-Encoding: chunked')}${chunked.length.toString(16)}\r\n${chunked}\r\n0\r\n\r\n`,
  );
  await answers(4);
  send(headOf('GET /nodes'));
  t.strictSame(statusesIn(await answers(5)), [200, 201, 201, 201, 401]);
});

t.test("Java's HttpClient, which offers h2c, is served", needs('java'), async (t) => {
  const site = await startOnFakeClock(t);
  const source = inProject('test/nodus/support/OffersH2c.java');
  t.has(await execute('java', [source, site.url, registrationOf(new Device(site))]), {
    stdout: '201\n200\n',
  });
});

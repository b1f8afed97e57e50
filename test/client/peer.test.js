import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer, text } from 'node:stream/consumers';
import { ProtocolError, RefusedError } from 'nodera-rendezvous';
import t from 'tap';
import { sized } from '#dist/wire/bytes.js';
import { startBinary } from '../support/binary.js';
import { RAW, echo, exchange, newWorld } from '../support/peers.js';
import {
  entry,
  newId,
  newNamespace,
  newSigner,
  signedPeer,
  signedService,
} from '../support/records.js';
import { sleep, until } from '../support/wait.js';
import { fakeService, freePort } from '../support/wire.js';

const GRANT = {
  accepted: true,
  route: 'fake:1',
  expiresAtMs: Date.now() + 600_000,
  maxBytes: 1,
  maxDurationMs: 1,
  proof: Buffer.alloc(32),
  reason: '',
};

t.test('a record is kept fresh, found across pages, and withdrawn on close', async (t) => {
  const daemon = await startBinary(t, { discover_page_limit: 2 });
  const { peer } = newWorld(t, daemon.route);
  const peers = Array.from({ length: 5 }, () => peer({ localAddress: '127.0.0.8' }));
  t.match(await peers[0].register({ refreshMs: 200 }), /^127\.0\.0\.8:\d+$/);
  for (const other of peers.slice(1)) await other.register();
  const ids = async () => (await peers[1].discover()).map(({ id }) => id);
  t.strictSame(await ids(), peers.map(({ id }) => id).sort());
  t.ok(await until(async () => (await peers[1].discover()).some((r) => r.event === 'refresh')));
  await peers[0].close();
  t.notOk((await ids()).includes(peers[0].id));
});

t.test('a listening peer takes many calls at once, each intact', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t, { per_ip_request_quota: 2 })).route);
  const host = peer();
  const guest = peer();
  const sources = new Set();
  await host.listen((circuit, source) => sources.add(source) && echo(circuit));
  const calls = Array.from({ length: 12 }, async () => {
    const data = randomBytes(1 << 20);
    return data.equals(await buffer((await guest.dial(host.id)).end(data)));
  });
  t.strictSame(await Promise.all(calls), Array(12).fill(true));
  t.strictSame([...sources], [guest.id]);
});

t.test('a host that speaks first is heard, even where it sounds like a Nack', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const host = peer();
  const guest = peer();
  const opening = Buffer.from('\0\0\0\x50NDR2');
  await host.listen((circuit) => circuit.write(opening), RAW);
  const circuit = await guest.dial(host.id, RAW);
  t.same((await once(circuit, 'data'))[0], opening);
  circuit.destroy();
});

t.test('a refusal is a typed error with its reason', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t, { per_ip_request_quota: 1 })).route);
  const lone = peer();
  await lone.register();
  await t.rejects(peer().register(), { name: 'RefusedError', reason: 'quota' });
  await t.rejects(lone.listen(echo), { name: 'RefusedError', reason: 'quota' });
  const refusal = await exchange(lone.dial(newId(), RAW), 'anyone?').catch((error) => error);
  t.type(refusal, RefusedError);
  t.equal(refusal.reason, 'no-reservation');
});

t.test('a service that just closes has refused, and one that is silent times out', async (t) => {
  const closing = await fakeService(t, (wire) => wire.next().then(() => wire.close()));
  const lone = newWorld(t, closing).peer();
  const call = async () => text(await lone.dial(newId(), RAW));
  for (const act of [
    () => lone.register(),
    () => lone.discover(),
    () => lone.listen(echo),
    call,
    () => exchange(lone.dial(newId(), RAW), 'hi'),
    () => lone.dial(lone.id),
  ]) {
    await t.rejects(act(), { reason: 'closed' });
  }
  const silent = await fakeService(t, () => {});
  await t.rejects(newWorld(t, silent).peer({ timeoutMs: 50 }).discover(), { code: 'ETIMEDOUT' });
});

t.test('discovery leaves out what does not verify, and stops on pages that loop', async (t) => {
  let page;
  const service = await fakeService(t, async (wire) => {
    while (await wire.next()) wire.send('peers', page);
  });
  const { peer, namespace } = newWorld(t, service);
  const good = newSigner();
  const asker = peer();
  const warnings = [];
  asker.on('warning', (error) => warnings.push(error));
  const records = [
    { ...signedPeer(newSigner(), namespace), signature: randomBytes(64) },
    signedPeer(newSigner(), newNamespace()),
    signedPeer(newSigner(), namespace, { event: 'unregister' }),
    signedPeer(newSigner(), namespace, { expiresAtMs: 1 }),
    signedPeer(good, namespace),
  ];
  page = { nextCursor: 0, records };
  t.strictSame(
    (await asker.discover()).map(({ id }) => id),
    [good.id],
  );
  t.equal(warnings.length, 4);
  page = { nextCursor: 4, records };
  await t.rejects(asker.discover(), ProtocolError);
});

t.test('two peers exchange punch signals and get one go-signal', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const left = peer();
  const right = peer();
  await Promise.all([left.listen(echo), right.listen(echo)]);
  const candidates = [{ kind: 'mapped', address: '192.0.2.1:9', priority: 3 }];
  const [[heard]] = await Promise.all([once(right, 'punch'), left.sendPunch(right.id, candidates)]);
  const [[reply]] = await Promise.all([once(left, 'punch'), right.sendPunch(left.id, [])]);
  t.match(heard, { source: left.id, candidates });
  t.equal(reply.goSignalMs, heard.goSignalMs);
});

t.test('a peer moves to a replacement on a drain notice, only if it verifies', async (t) => {
  const replacement = await startBinary(t);
  let control;
  const leaving = await fakeService(t, async (wire) => {
    const request = await wire.next();
    if (request.type === 'reserve') control = wire.send('reservation', GRANT);
    else wire.send('observed', { peer: newId(), route: '127.0.0.1:1' });
  });
  const { peer } = newWorld(t, leaving);
  const host = peer();
  await host.listen(echo);
  await host.register();
  const entries = [entry(replacement.route)];
  const notice = {
    ...signedService(newSigner(), { lifecycle: 'draining' }),
    entries,
    reason: 'update',
  };
  control.send('drainNotice', { ...notice, signature: randomBytes(64) });
  await once(host, 'warning');
  t.equal(host.relay, leaving);

  control.send('drainNotice', notice);
  t.strictSame(await once(host, 'moved'), [replacement.route]);
  const guest = peer({ relays: [replacement.route] });
  const found = await until(async () => (await guest.discover())[0]);
  t.match(found.candidates, [{ kind: 'relay', address: replacement.route }]);
  t.equal(await exchange(guest.dial(found.id), 'again'), 'again');
});

t.test('a peer comes back, record and reservation, when its relay restarts', async (t) => {
  const settings = { bind_addr: `127.0.0.1:${await freePort()}` };
  const first = await startBinary(t, settings);
  const { peer } = newWorld(t, '127.0.0.1:1', first.route);
  const host = peer();
  const guest = peer();
  await host.listen(echo);
  await host.register();
  await first.stop();
  await startBinary(t, settings);
  await until(async () => (await guest.discover()).length === 1);
  t.equal(await exchange(guest.dial(host.id), 'back'), 'back');
});

t.test('a service that grants and hangs up is not asked in a tight loop', async (t) => {
  let asked = 0;
  const service = await fakeService(t, (wire) => {
    asked++;
    wire.send('reservation', GRANT).socket.end();
  });
  const startedMs = performance.now();
  await newWorld(t, service).peer().listen(echo);
  await sleep(400);
  t.ok(asked <= 2 + (performance.now() - startedMs) / 250);
});

t.test('a host may close its side first, and still get all that the caller sends', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const host = peer();
  let received;
  await host.listen((circuit) => (received = text(circuit.end())));
  const circuit = await peer().dial(host.id);
  await once(circuit.resume(), 'end');
  await once(circuit.end('late upload'), 'finish');
  t.equal(await received, 'late upload');
});

t.test('a caller follows a host that a drain has moved', async (t) => {
  const first = await startBinary(t);
  const second = await startBinary(t);
  const { peer } = newWorld(t, first.route, second.route);
  const host = peer();
  const guest = peer();
  const named = (route) =>
    until(async () => (await guest.discover())[0].candidates[0]?.address === route);
  await Promise.all([host.listen(echo), host.register()]);
  t.ok(await named(first.route), 'registering while reserving still names the relay');
  await first.circuit();
  first.child.kill('SIGTERM');
  t.ok(await named(second.route));
  t.equal(await exchange(guest.dial(host.id), 'hello'), 'hello');
});

t.test('a passing failure neither moves a peer for good nor drops its record', async (t) => {
  const first = await startBinary(t);
  const second = await startBinary(t);
  let refusing = true;
  const flaky = await fakeService(t, async (wire) => {
    const frame = await wire.frame();
    if (refusing) wire.close();
    else wire.write(sized(await (await first.open()).write(sized(frame)).frame()));
  });
  const { peer, namespace } = newWorld(t, flaky, second.route);
  const wanderer = peer();
  await wanderer.discover();
  refusing = false;
  await wanderer.register();
  t.equal((await first.discover(namespace)).records.length, 1);
  const huge = [{ kind: 'host', address: 'a'.repeat(5000), priority: 1 }];
  await t.rejects(wanderer.register({ candidates: huge }), { reason: 'too-large' });
  await t.rejects(wanderer.register({ refreshMs: Infinity }), RangeError);
  await wanderer.close();
  t.equal((await first.discover(namespace)).records.length, 0);
});

t.test(
  'a raw connect falls back to a circuit, and only a willing host gives its address',
  async (t) => {
    const { peer } = newWorld(t, (await startBinary(t)).route);
    const shy = peer();
    const willing = peer();
    const guest = peer();
    const answers = [];
    await Promise.all([
      shy.listen(echo, RAW),
      willing.listen(echo, { ...RAW, direct: true }),
      guest.listen(echo),
    ]);
    await Promise.all([shy, willing, guest].map((each) => each.register()));
    guest.on('punch', ({ source }) => answers.push(source));
    const connections = await Promise.all([shy, willing].map(({ id }) => guest.connect(id, RAW)));
    for (const { stream } of connections) t.equal(await exchange(stream, 'somehow'), 'somehow');
    t.strictSame([connections[0].direct, answers], [false, [willing.id]]);
  },
);

t.test('a handler that throws costs that one connection, with a warning', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  for (const options of [{}, RAW]) {
    const host = peer();
    const handlers = [() => JSON.parse('{'), async () => JSON.parse('{'), echo];
    const warnings = [];
    host.on('warning', ({ name }) => warnings.push(name));
    host.on('punch', () => JSON.parse('{'));
    await host.listen((circuit) => handlers.shift()(circuit), options);
    const call = () => exchange(peer().dial(host.id, options), 'hi').catch(() => '');
    await peer().sendPunch(host.id, []);
    t.strictSame([await call(), await call(), await call()], ['', '', 'hi']);
    t.strictSame(warnings, Array(3).fill('SyntaxError'));
  }
});

t.test(
  'a host that has moved is found when its first relay is back, and returns to it',
  async (t) => {
    const settings = { bind_addr: `127.0.0.1:${await freePort()}` };
    const [first, second] = [await startBinary(t, settings), await startBinary(t)];
    const { peer } = newWorld(t, first.route, second.route);
    const [host, rawHost, guest] = [peer(), peer(), peer()];
    await Promise.all([host.listen(echo), rawHost.listen(echo, RAW), host.register()]);
    await first.stop('SIGKILL');
    await until(() => host.relay === second.route && rawHost.relay === second.route);
    await startBinary(t, settings);

    t.match(await until(async () => (await guest.discover())[0]), { id: host.id });
    t.equal(await exchange(guest.dial(host.id), 'found'), 'found');
    await t.rejects(exchange(guest.dial(rawHost.id, RAW), 'raw'), { reason: 'no-reservation' });
    t.equal(await exchange(guest.dial(rawHost.id, RAW), 'raw'), 'raw');

    t.strictSame(await once(host, 'moved'), [first.route]);
    t.equal(await exchange(peer({ relays: [first.route] }).dial(host.id), 'home'), 'home');
  },
);

// First calls, and what a peer tells a relay or takes from it.
import { once } from 'node:events';
import { connect } from 'node:net';
import t from 'tap';
import { sized } from '#dist/wire/bytes.js';
import { startBinary } from '../../support/binary.js';
import { echo, exchange, newWorld } from '../../support/peers.js';
import { entry, newSigner, signedService } from '../../support/records.js';
import { until } from '../../support/wait.js';
import { fakeService } from '../../support/wire.js';

/** A relay in front of the daemon. It closes a connection without a word if `closes(type)` says so. */
const inFrontOf = (t, { host, port }, closes) =>
  fakeService(t, async (wire) => {
    const { type, frame } = (await wire.next()) ?? {};
    if (!type || closes(type)) return wire.close();
    const rest = await wire.read(wire.buffered);
    const inner = connect({ host, port, allowHalfOpen: true }).on('error', () => wire.close());
    t.teardown(() => inner.destroy());
    inner.write(Buffer.concat([sized(frame), rest]));
    wire.socket.removeAllListeners('data').pipe(inner).pipe(wire.socket);
  });

t.test('dial tries again after a silent close, but not after a refusal', async (t) => {
  let calls = 0;
  const relay = await inFrontOf(
    t,
    await startBinary(t),
    (type) => type === 'connect' && ++calls <= 3,
  );
  const { peer } = newWorld(t, relay);
  const [host, guest] = [peer(), peer()];
  await host.listen(echo);

  (await guest.dial(host.id)).destroy();
  t.equal(calls, 4);

  const refusal = await guest.dial(peer().id).catch((error) => error);
  t.equal(refusal.name, 'RefusedError');
  t.not(refusal.reason, 'closed');
  t.equal(calls, 5);
});

t.test('a refused channel is not asked for again', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const host = peer();
  let asked = 0;
  await host.listen(echo, { onChannel: echo, accept: () => ++asked < 0 });
  await t.rejects(peer().openChannel(host.id), { reason: 'closed' });
  t.equal(asked, 1);
});

t.test('8 dials at once get through a relay that closes calls between reservations', async (t) => {
  let [isReserved, closed] = [false, 0];
  const relay = await inFrontOf(t, await startBinary(t), (type) => {
    const closes = type === 'connect' && !isReserved;
    if (type === 'reserve' || type === 'connect') isReserved = type === 'reserve';
    closed += Number(closes);
    return closes;
  });
  const { peer } = newWorld(t, relay);
  const host = peer();
  await host.listen(echo);

  const words = [...'abcdefgh'];
  t.strictSame(await Promise.all(words.map((word) => exchange(peer().dial(host.id), word))), words);
  t.ok(closed > 0);
});

t.test("a drain notice's replacement is dialled only at an allowed address", async (t) => {
  const granting = async () => {
    const wires = [];
    const route = await fakeService(t, async (wire) => {
      wires.push(wire);
      await wire.next();
      const terms = { expiresAtMs: Date.now() + 600_000, maxBytes: 1, maxDurationMs: 1 };
      wire.send('reservation', {
        ...terms,
        accepted: true,
        route,
        proof: Buffer.alloc(32),
        reason: '',
      });
    });
    return { route, wires };
  };
  const [relay, forbidden, allowed] = [await granting(), await granting(), await granting()];
  const host = newWorld(t, relay.route).peer();
  await host.listen(echo);

  // The unspecified address would reach this test's own server on loopback.
  const routes = [forbidden.route.replace('127.0.0.1', '0.0.0.0'), allowed.route];
  const service = signedService(newSigner(), { lifecycle: 'draining' });
  relay.wires[0].send('drainNotice', {
    ...service,
    entries: [entry('', { routes })],
    reason: 'update',
  });

  t.strictSame(await once(host, 'moved'), [allowed.route]);
  t.equal(forbidden.wires.length, 0);
});

t.test('a record tells no cores or memory unless they are given', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const [quiet, open] = [peer(), peer()];
  const capabilities = { cores: 12, memoryBytes: 1n << 33n };
  await Promise.all([quiet.register(), open.register({ capabilities })]);

  const records = new Map((await quiet.discover()).map((record) => [record.id, record]));
  t.has(records.get(quiet.id).capabilities, { cores: 1, memoryBytes: 0n });
  t.has(records.get(open.id).capabilities, capabilities);
});

t.test('resumeTimeoutMs must be a duration', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  for (const resumeTimeoutMs of [0, -1, NaN, 2 ** 31]) {
    t.throws(() => peer({ resumeTimeoutMs }), RangeError);
    await t.rejects(peer().listen(echo, { resumeTimeoutMs }), RangeError);
    await t.rejects(peer().dial(peer().id, { resumeTimeoutMs }), RangeError);
  }
});

t.test("both ends give up after their peer's resumeTimeoutMs, or their own", async (t) => {
  const daemon = await startBinary(t);
  const { peer } = newWorld(t, daemon.route);
  const [short, long] = [{ resumeTimeoutMs: 1 }, { resumeTimeoutMs: 600_000 }];
  const streams = [];
  for (const [ofPeer, ofCall] of [
    [short, {}],
    [long, short],
  ]) {
    const host = peer(ofPeer);
    await host.listen((stream) => streams.push(stream), ofCall);
    streams.push((await peer(ofPeer).dial(host.id, ofCall)).on('error', () => {}));
  }
  await until(() => streams.length === 4);

  daemon.child.kill('SIGKILL');
  await until(() => streams.every(({ errored }) => errored));
  t.strictSame(
    streams.map(({ errored }) => errored.reason),
    Array(4).fill('no-path'),
  );
});

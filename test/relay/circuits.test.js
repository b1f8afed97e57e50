import { randomBytes } from 'node:crypto';
import t from 'tap';
import { startOnFakeClock } from '../support/in-process.js';
import { sleep, until } from '../support/wait.js';

async function setUp(t, settings) {
  const rig = await startOnFakeClock(t, { reservation_max_bytes: 2 ** 40, ...settings });
  const ends = () => Object.entries(rig.activity.circuitEnds).filter(([, count]) => count > 0);
  return { ...rig, ...(await rig.net.circuit()), ends };
}

/** Sends more than the kernel holds toward a host that does not read. */
async function stall({ host, caller, relay }) {
  const data = randomBytes(32 << 20);
  host.socket.pause();
  caller.socket.write(data);
  for (let seen = -1; seen !== relay.circuits.traffic.toHost || seen === 0; await sleep(100)) {
    seen = relay.circuits.traffic.toHost;
  }
  return data;
}

t.test('bytes are counted per direction, and a close in order is remote-closed', async (t) => {
  const { host, caller, relay, ends, server } = await setUp(t);
  caller.socket.end('12345');
  t.equal(`${await host.rest()}`, '12345');
  t.strictSame(ends(), [], 'half a close ends nothing');
  host.socket.end('123');
  await until(() => server.connections === 0);
  t.strictSame(relay.circuits.traffic, { toHost: 5, toCaller: 3 });
  t.strictSame(ends(), [['remote-closed', 1]]);
});

t.test('a reset is an error, and closes the other leg', async (t) => {
  const { host, caller, ends } = await setUp(t);
  caller.write('x');
  await host.read(1);
  caller.socket.resetAndDestroy();
  await host.rest();
  t.strictSame(ends(), [['error', 1]]);
});

t.test(
  'the byte limit covers both directions, and the read that reaches it crosses whole',
  async (t) => {
    const { host, caller, ends, relay } = await setUp(t, { reservation_max_bytes: 10 });
    const usedBytes = relay.budget.usedBytes;
    caller.write('1234567');
    await host.read(7);
    host.write('abcdefg');
    t.equal(`${await caller.rest()}`, 'abcdefg');
    t.strictSame(relay.circuits.traffic, { toHost: 7, toCaller: 7 });
    t.ok(relay.budget.usedBytes >= usedBytes + 14);
    t.strictSame(ends(), [['byte-limit', 1]]);
  },
);

t.test('behind a shaper too, the last read crosses whole, and nothing after it', async (t) => {
  const settings = { reservation_max_bytes: 1000, circuit_bytes_per_second: 2000 };
  const { host, caller, ends, clock } = await setUp(t, settings);
  caller.write(Buffer.alloc(3000));
  await until(() => host.buffered > 0);
  host.write('too late');
  await until(() => {
    clock.advance(20);
    return ends().length > 0;
  });
  t.strictSame([(await host.rest()).length, (await caller.rest()).length], [3000, 0]);
  t.strictSame(ends(), [['byte-limit', 1]]);
});

t.test('bytes sent right behind the call count toward the limit', async (t) => {
  const { net, ns, id, relay } = await startOnFakeClock(t, { reservation_max_bytes: 4 });
  (await net.reserve(ns, id)).socket.end();
  await until(() => relay.reservations.size === 0);
  (await net.dial(ns, id)).write('too early');
  await until(() => relay.calls.waiting === 1);
  const host = await net.reserve(ns, id);
  await host.next();
  t.equal(`${await host.rest()}`, 'too early');
});

t.test('the duration is exact, and ignores changes of the wall clock', async (t) => {
  const { clock, ends } = await setUp(t, { circuit_idle_timeout_seconds: 9999 });
  clock.stepWall(86_400_000);
  clock.advance(599_999);
  t.strictSame(ends(), []);
  clock.advance(1);
  t.strictSame(ends(), [['duration-limit', 1]]);
});

t.test('a byte either way restarts the idle time', async (t) => {
  const { clock, host, caller, ends } = await setUp(t);
  clock.advance(59_000);
  host.write('x');
  await caller.read(1);
  clock.advance(59_999);
  t.strictSame(ends(), []);
  clock.advance(501);
  t.strictSame(ends(), [['idle-timeout', 1]]);
});

t.test('a slow reader gets every byte of a circuit that both peers have closed', async (t) => {
  const rig = await setUp(t);
  rig.host.socket.end();
  const data = await stall(rig);
  t.ok(rig.relay.circuits.traffic.toHost < data.length, 'the sender was held back');
  rig.caller.socket.end();
  rig.clock.advance(30_000);
  rig.host.socket.resume();
  t.ok((await rig.host.rest()).equals(data));
  await until(() => rig.server.connections === 0);
  t.strictSame(rig.ends(), [['remote-closed', 1]]);
});

t.test('what was accepted before a limit is flushed', async (t) => {
  const rig = await setUp(t, { reservation_max_duration_seconds: 1 });
  const data = await stall(rig);
  rig.clock.advance(1000);
  rig.host.socket.resume();
  t.ok((await rig.host.rest()).equals(data.subarray(0, rig.relay.circuits.traffic.toHost)));
});

t.test('a peer that never reads is let go within 5 s of the end', async (t) => {
  const rig = await setUp(t, { reservation_max_duration_seconds: 1 });
  await stall(rig);
  rig.clock.advance(1000 + 5000);
  await until(() => rig.server.connections === 0);
  t.strictSame(rig.ends(), [['duration-limit', 1]]);
});

t.test('a drain cuts circuits at its deadline, which a second call does not move', async (t) => {
  const { clock, drain, ends, host } = await setUp(t);
  drain('shutdown');
  await sleep(5);
  clock.advance(29_999);
  await sleep(5);
  drain('shutdown');
  t.strictSame(ends(), []);
  clock.advance(1);
  await host.rest();
  t.strictSame(ends(), [['drain-timeout', 1]]);
});

t.test('a reset after a half-close is an error', async (t) => {
  const { host, caller, ends } = await setUp(t);
  caller.socket.end();
  await host.rest();
  caller.socket.resetAndDestroy();
  await until(() => host.write('anyone?') && ends().length > 0);
  t.strictSame(ends(), [['error', 1]]);
});

t.test('an ended circuit leaves no timer for its duration', async (t) => {
  const { clock, host, caller, server } = await setUp(t, { reservation_max_duration_seconds: 777 });
  t.ok(clock.dueTimes.includes(777_000));
  for (const wire of [host, caller]) wire.socket.end();
  await until(() => server.connections === 0);
  t.notOk(clock.dueTimes.includes(777_000));
});

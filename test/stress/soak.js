// Everything at once against the real binary, then a look at what is left:
//   npm run soak -- [--seconds 900]
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { parseArgs } from 'node:util';
import { u32 } from '#dist/wire/bytes.js';
import { encodeMessage } from '#dist/wire/messages.js';
import { BINARY, descriptorsOf, inProject } from '../support/binary.js';
import { startMonitored } from '../support/monitor.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { loopbackHost, seeded, withTeardown } from '../support/script.js';
import { sleep, until } from '../support/wait.js';

const { values } = parseArgs({ options: { seconds: { type: 'string', default: '900' } } });
const seconds = Number(values.seconds);
const SETTINGS = {
  refresh_interval_seconds: 2,
  registration_ttl_seconds: 4,
  reservation_ttl_seconds: 4,
  circuit_idle_timeout_seconds: 4,
  request_timeout_seconds: 2,
};
/** These two are kept for a day by design. The fixed cast of peers bounds them here. */
const LASTING_TABLES = /bindings|departures/;

const random = seeded(1);
const someHost = () => loopbackHost(random(4000));
const worlds = Array.from({ length: 5 }, () => newNamespace());
const cast = Array.from({ length: 100 }, (_, i) => ({ ...newSigner(), world: worlds[i % 5] }));
const noise = randomBytes(16 << 20);
const someBytes = (most, from = random(noise.length - most)) =>
  noise.subarray(from, from + random(most));
const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');
const tally = { whole: 0, bytes: 0, cut: 0, registrations: 0, noise: 0 };

/** A circuit that both peers close in order must deliver every byte, however they read. */
async function transfer(daemon, most, stallMs) {
  const legs = Object.values(await daemon.circuit({ from: someHost() }));
  const sent = legs.map(() => someBytes(most));
  legs.forEach((leg, i) => leg.socket.end(sent[i]));
  legs[0].socket.pause();
  await sleep(stallMs);
  legs[0].socket.resume();
  for (const [i, leg] of legs.entries())
    assert.equal(digest(await leg.rest()), digest(sent[1 - i]));
  tally.whole++;
  tally.bytes += sent[0].length + sent[1].length;
}

const WORKERS = {
  chatter: (daemon) => transfer(daemon, 20_000, 10),
  bulk: (daemon) => transfer(daemon, 2 << 20, 30),
  stalledReader: (daemon) => transfer(daemon, 12 << 20, 1000),
  async reset(daemon) {
    const { host, caller } = await daemon.circuit({ from: someHost() });
    const sent = someBytes(500_000);
    caller.write(sent);
    await sleep(random(3));
    caller.socket.resetAndDestroy();
    const got = await host.rest();
    assert.ok(got.equals(sent.subarray(0, got.length)), 'what does arrive is right');
    host.close();
    tally.cut++;
    await sleep(20);
  },
  async deafHost(daemon) {
    const { host, caller } = await daemon.circuit({ from: someHost() });
    host.socket.pause();
    await caller.write(noise).rest();
    for (const leg of [host, caller]) leg.close();
    tally.cut++;
  },
  async churn(daemon) {
    const peer = cast[random(cast.length)];
    const from = someHost();
    const event = random(4) === 0 ? 'unregister' : 'register';
    assert.match(
      await daemon.register(signedPeer(peer, peer.world, { event }), from),
      /admitted|stale/,
    );
    assert.equal((await daemon.discover(peer.world, from)).type, 'peers');
    const holder = await daemon.reserve(peer.world, peer.id, from);
    holder.send('punch', {
      namespace: peer.world,
      source: newId(),
      target: peer.id,
      candidates: [],
      goSignalMs: 0,
    });
    setTimeout(() => holder.close(), random(10) === 0 ? 5000 : 20);
    tally.registrations++;
    await sleep(10);
  },
  async noise(daemon) {
    const query = encodeMessage('discover', { namespace: worlds[0], cursor: 0, limit: 0 });
    const inputs = [
      [someBytes(200)],
      [u32(20), someBytes(40)],
      [query.subarray(0, random(100))],
      Array(50).fill(query),
    ];
    const wire = (await daemon.open(someHost())).write(...inputs[random(4)]);
    wire.socket.pause();
    setTimeout(() => wire.socket.resetAndDestroy(), random(20) === 0 ? 3000 : random(10));
    tally.noise++;
    await sleep(10);
  },
};

async function load(daemon, forSeconds) {
  const endMs = performance.now() + forSeconds * 1000;
  const progress = setInterval(() => console.log(JSON.stringify(tally)), 30_000);
  const keepAt = async (work) => {
    while (performance.now() < endMs) await work(daemon);
  };
  const twoOfEach = Object.values(WORKERS).flatMap((work) => [work, work]);
  await Promise.all(twoOfEach.map(keepAt)).finally(() => clearInterval(progress));
}

async function atRest(daemon) {
  const inUse = async () =>
    Object.entries(await daemon.metrics()).filter(
      ([name, value]) =>
        /^(table_size|connections)/.test(name) && !LASTING_TABLES.test(name) && value > 0,
    );
  await until(async () => (await inUse()).length === 0, 30_000, 500);
  // A shared timer outlives the last entry of its table by one idle wake-up.
  await sleep(5000);
  const before = daemon.program.stdout.length;
  daemon.child.kill('SIGUSR2');
  const printed = await until(() => daemon.program.stdout.slice(before));
  return { ...JSON.parse(printed), descriptors: descriptorsOf(daemon.child.pid) };
}

await withTeardown(async (t) => {
  const command = [
    process.execPath,
    '--expose-gc',
    '--import',
    inProject('test/stress/inspect.js'),
    BINARY,
  ];
  const daemon = await startMonitored(t, SETTINGS, { command });
  await load(daemon, Math.max(15, seconds / 15));
  const warm = await atRest(daemon);
  console.log('warm', warm);
  await load(daemon, seconds);
  const after = await atRest(daemon);
  console.log('after', after, tally);

  const metrics = await daemon.metrics();
  const ends = (reason) => metrics[`circuit_ends_total{reason="${reason}"}`];
  assert.equal(ends('remote-closed'), tally.whole, 'every remote-closed circuit was checked whole');
  assert.equal(ends('error') + ends('idle-timeout'), tally.cut, 'every other circuit ended once');
  assert.ok(after.descriptors <= warm.descriptors, 'descriptors are back at rest');
  assert.ok(after.timers <= warm.timers, 'timers are back at rest');
  assert.ok(after.heapBytes <= 1.1 * warm.heapBytes, 'the heap is within 10% of its warm size');
  assert.deepEqual(
    daemon.logs().filter(({ level }) => level >= 50),
    [],
  );
  console.log('the soak passed');
});

// What a drain does to holders, and what a restart keeps.
import { once } from 'node:events';
import { cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { DAY_MS } from '#dist/util/clock.js';
import { inProject, scratch, startBinary } from '../support/binary.js';
import { FakeClock } from '../support/fake-clock.js';
import { startOnFakeClock } from '../support/in-process.js';
import { echo, exchange, newWorld } from '../support/peers.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { sleep, until } from '../support/wait.js';
import { fakeService, freePort } from '../support/wire.js';

const START_MS = Date.UTC(2030, 0, 1);
const startAt = (t, dir, wallMs, settings) =>
  startOnFakeClock(t, { identity_file: join(dir, 'id.bin'), ...settings }, new FakeClock(wallMs));

/** Leaves a saved directory in a new folder: one record, and one departure. */
async function saved(t) {
  const dir = scratch(t);
  const { net, ns, stop } = await startAt(t, dir, START_MS);
  const issuedAtMs = START_MS;
  await net.register(signedPeer(newSigner(), ns, { issuedAtMs }));
  await net.register(signedPeer(newSigner(), ns, { issuedAtMs, event: 'unregister' }));
  await stop();
  return { dir, file: join(dir, 'id.directory.bin') };
}

t.test('with nowhere to go, neither expiry nor a punch sends a holder away', async (t) => {
  const { net, ns, id, clock, drain, stop } = await startOnFakeClock(t, {
    reservation_ttl_seconds: 5,
  });
  const holder = await net.reserve(ns, id);
  await net.circuit();
  drain('shutdown');
  t.equal((await holder.next()).type, 'drainNotice');
  const punch = { namespace: ns, source: newId(), target: id, candidates: [], goSignalMs: 0 };
  await (
    await net.open()
  )
    .send('punch', punch)
    .send('discover', { namespace: ns, cursor: 0, limit: 0 })
    .next();
  clock.advance(10_000);
  await sleep(50);
  t.has(holder, { ended: false, buffered: 0 });
  await stop();
  t.equal((await holder.rest()).length, 0);
});

t.test('saved records, bindings and departures lapse when they would have', async (t) => {
  for (const [downMs, expected] of [
    [-60_000, { records: 1, bindings: 1, departures: 1 }],
    [200_000, { records: 1, bindings: 1, departures: 1 }],
    [400_000, { records: 0, bindings: 1, departures: 1 }],
    [DAY_MS + 100_000, { records: 0, bindings: 1, departures: 0 }],
    [DAY_MS + 400_000, { records: 0, bindings: 0, departures: 0 }],
  ]) {
    const { directory, clock } = await startAt(t, (await saved(t)).dir, START_MS + downMs);
    t.has(directory.sizes, expected, `down for ${downMs} ms`);
    clock.advance(Math.max(0, Math.min(300_000, 301_000 - downMs)));
    t.equal(directory.sizes.records, 0);
    clock.advance(DAY_MS);
    t.has(directory.sizes, { bindings: 0, departures: 0 });
  }
});

t.test('a file in format 1 opens whole', async (t) => {
  const dir = scratch(t);
  cpSync(inProject('test/daemon/format-1'), dir, { recursive: true });
  const { directory, net } = await startAt(t, dir, START_MS + 60_000);
  t.has(directory.sizes, { records: 2, bindings: 3, departures: 1 });
  const ids = (await net.listAll('ab'.repeat(48))).map((hex) => /(11){16}|(22){16}/.exec(hex)[0]);
  t.strictSame(ids, ['11'.repeat(16), '22'.repeat(16)]);
  t.equal(directory.registeredFrom('ab'.repeat(48), ids[1]), '127.0.0.2');
});

t.test('a file that cannot be trusted is skipped whole, with a warning', async (t) => {
  for (const [damage, cause] of [
    [(bytes) => bytes.subarray(0, 6), /cut short/],
    [(bytes) => bytes.subarray(0, -1), /damaged/],
    [(bytes) => Buffer.concat([bytes, Buffer.alloc(8)]), /damaged/],
    [(bytes) => bytes.fill(2, 5, 6), /format is not known/],
    [() => readFileSync(inProject('test/daemon/format-1/id.directory.bin')), /another identity/],
  ]) {
    const { dir, file } = await saved(t);
    writeFileSync(file, damage(readFileSync(file)));
    const { directory, lines } = await startAt(t, dir, START_MS);
    t.has(directory.sizes, { records: 0, departures: 0 });
    t.match(lines[0], { level: 40, cause });
    t.notOk(existsSync(file));
  }
});

t.test('a start that fails does not lose the saved directory', async (t) => {
  const { dir } = await saved(t);
  const bind_addr = await fakeService(t, () => {});
  await t.rejects(startAt(t, dir, START_MS, { bind_addr }), /EADDRINUSE/);
  t.has((await startAt(t, dir, START_MS)).directory.sizes, { records: 1, departures: 1 });
});

t.test("the client's back-off starts anew when a draining relay exits", async (t) => {
  const settings = { bind_addr: `127.0.0.1:${await freePort()}` };
  const first = await startBinary(t, settings);
  const { peer } = newWorld(t, first.route);
  const host = peer();
  await host.listen(echo);
  await first.circuit();
  first.child.kill('SIGTERM');
  for (let i = 0; i < 5; i++) await once(host, 'warning');
  // Its next try would now be 4 s away, and the one after that 8 s more.
  let tries = 0;
  host.on('warning', () => tries++);
  await first.stop('SIGKILL');
  await until(() => tries >= 2, 10_000);
  await startBinary(t, settings);
  await until(() => host.reservation);
  t.equal(await exchange(peer().dial(host.id), 'back'), 'back');
});

t.test('a kill saves nothing, and leaves nothing old to come back', async (t) => {
  const [dir, namespace] = [scratch(t), newNamespace()];
  const counts = [];
  for (const signal of ['SIGTERM', 'SIGKILL', 'SIGKILL']) {
    const daemon = await startBinary(t, {}, { dir });
    counts.push((await daemon.listAll(namespace)).length);
    await daemon.register(signedPeer(newSigner(), namespace));
    await daemon.stop(signal);
  }
  t.strictSame(counts, [0, 1, 0]);
});

t.test('a directory is restored into a new state_dir, and within lowered limits', async (t) => {
  const dir = scratch(t);
  const { net, ns, stop } = await startAt(t, dir, START_MS);
  for (let i = 0; i < 5; i++)
    await net.register(signedPeer(newSigner(), ns, { issuedAtMs: START_MS }));
  await stop();
  const settings = { state_dir: join(dir, 'state'), max_records_per_namespace: 3 };
  t.has((await startAt(t, dir, START_MS, settings)).directory.sizes, { records: 3 });
});

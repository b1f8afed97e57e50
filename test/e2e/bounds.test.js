import { readFileSync } from 'node:fs';
import t from 'tap';
import { BufferLimit } from '#dist/net/buffer-limit.js';
import { MAX_QUOTA_WINDOWS, Quota } from '#dist/util/quota.js';
import { u32 } from '#dist/wire/bytes.js';
import { BINARY, startBinary } from '../support/binary.js';
import { FakeClock } from '../support/fake-clock.js';
import { startMonitored } from '../support/monitor.js';
import { needs, onLinux } from '../support/needs.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { inParallel, until } from '../support/wait.js';

const ns = newNamespace();
const id = newId();

t.test('max_connections refuses newcomers, and gives slots back', async (t) => {
  const daemon = await startBinary(t, { max_connections: 3, max_connections_per_ip: 0 });
  const { host, caller } = await daemon.circuit();
  const holder = await daemon.reserve(ns, id);
  t.equal(await daemon.discover(ns, '127.0.0.5'), undefined);
  await daemon.logged('connection-limit');
  t.ok(await caller.reaches(host, 'fine'));
  holder.close();
  t.ok(await until(() => daemon.discover(ns)));
});

t.test('max_connections is lowered to fit the descriptor limit', needs('prlimit'), async (t) => {
  const daemon = await startBinary(t, {}, { command: ['prlimit', '--nofile=150', BINARY] });
  t.match(await daemon.logged('lowered'), { level: 40, max_connections: 54 });
  const holders = [];
  await inParallel(1, 60, async () => holders.push(await daemon.reserve(ns, newId())));
  t.equal(holders.filter(({ grant }) => grant?.accepted).length, 54);
});

t.test('calls, punches and reservations refused by a drain all count as queries', async (t) => {
  const daemon = await startBinary(t, { per_ip_query_quota: 3, per_ip_request_quota: 1 });
  await daemon.circuit({ from: '127.0.0.2' });
  daemon.child.kill('SIGTERM');
  await daemon.logged('draining');
  const punch = { namespace: ns, source: id, target: id, candidates: [], goSignalMs: 0 };
  const puncher = (await daemon.open()).send('punch', punch);
  puncher.socket.end();
  await puncher.rest();
  t.equal((await (await daemon.dial(ns, id)).next()).detail, 'draining');
  t.equal((await daemon.reserve(ns, id)).grant.reason, 'draining');
  t.equal((await daemon.discover(ns)).detail, 'quota');
  t.equal(await daemon.register(signedPeer(newSigner(), ns)), 'admitted');
});

t.test('half-read frames share a ceiling, at which the oldest goes', async (t) => {
  const daemon = await startMonitored(t, { request_timeout_seconds: 999 });
  const { host, caller } = await daemon.circuit();
  const half = Buffer.concat([u32(262_144), Buffer.alloc(262_000)]);
  const wires = [];
  await inParallel(1, 300, async () => wires.push((await daemon.open()).write(half)));
  t.equal((await wires[0].rest()).length, 0);
  const metrics = await daemon.metrics();
  t.ok(metrics['table_size{table="requestBufferBytes"}'] <= 64 << 20);
  t.ok(metrics['refusals_total{reason="buffer-limit"}'] > 0);
  t.equal((await daemon.discover(ns)).type, 'peers');
  t.ok(await caller.reaches(host, 'fine'));
  daemon.hangUp();
  t.ok(
    await until(
      async () => (await daemon.metrics())['table_size{table="requestBufferBytes"}'] === 0,
    ),
  );
});

t.test('circuits that wait share a ceiling too', async (t) => {
  const open = {
    circuit_idle_timeout_seconds: 999,
    per_ip_request_quota: 0,
    max_connections_per_ip: 0,
  };
  const daemon = await startMonitored(t, { ...open, circuit_bytes_per_second: 1 });
  await inParallel(8, 700, async () => {
    for (const leg of Object.values(await daemon.circuit())) leg.write(Buffer.alloc(200_000));
  });
  const ended = async () => (await daemon.metrics())['circuit_ends_total{reason="error"}'];
  t.ok(await until(async () => (await ended()) >= 8));
  t.ok((await daemon.metrics())['table_size{table="circuitBufferBytes"}'] <= 128 << 20);
});

t.test('a holder that never reads is sent one frame more than the kernel takes', async (t) => {
  const daemon = await startMonitored(t);
  (await daemon.reserve(ns, id)).socket.pause();
  const candidates = [{ kind: 'host', address: 'a'.repeat(200_000), priority: 1 }];
  const sender = await daemon.open();
  for (let i = 0; i < 150; i++)
    sender.send('punch', { namespace: ns, source: id, target: id, candidates, goSignalMs: 0 });
  await sender.send('discover', { namespace: ns, cursor: 0, limit: 0 }).next();
  const held = (await daemon.metrics())['table_size{table="requestBufferBytes"}'];
  t.ok(held > 0 && held < 210_000, `${held} bytes`);
});

t.test('a socket that lets go of its bytes goes to the back of the line', async (t) => {
  const evicted = [];
  const limit = new BufferLimit(100_000, ({ name }) => evicted.push(name));
  const [a, b, c] = [...'abc'].map((name) => ({ name, destroy() {} }));
  for (const [socket, bytes] of [
    [a, 4],
    [b, 4],
    [a, 0],
    [a, 4],
    [b, 5],
    [c, 4],
  ])
    limit.hold(socket, bytes * 10_000);
  t.strictSame([evicted, limit.totalBytes], [['b'], 80_000]);
});

t.test('a flood of addresses neither grows the quota table nor locks anyone out', async (t) => {
  const quota = new Quota(new FakeClock());
  const flood = Array.from({ length: MAX_QUOTA_WINDOWS + 10 }, (_, i) =>
    quota.spend(`${i}`, 1, 1000),
  );
  t.strictSame([flood.every(Boolean), quota.size], [true, MAX_QUOTA_WINDOWS]);
});

t.test('reservations and both legs of a circuit have TCP keepalive', onLinux, async (t) => {
  const daemon = await startBinary(t);
  await Promise.all([daemon.circuit(), daemon.reserve(ns, id), daemon.open()]);
  const port = daemon.port.toString(16).toUpperCase().padStart(4, '0');
  // An established socket (01) of the daemon's, whose running timer is the keepalive (02).
  const withKeepalive = new RegExp(`^ *\\d+: \\w+:${port} \\S+ 01 \\S+ 02:`, 'gm');
  t.ok(await until(() => readFileSync('/proc/net/tcp', 'utf8').match(withKeepalive)?.length === 3));
});

t.test('many circuits that wait with little are not cut', async (t) => {
  const open = { per_ip_request_quota: 0, max_connections_per_ip: 0 };
  const daemon = await startMonitored(t, { ...open, circuit_bytes_per_second: 1 });
  await inParallel(8, 600, async () => {
    const { host, caller } = await daemon.circuit();
    for (const leg of [host, caller]) leg.write(Buffer.alloc(2000));
    await until(() => host.buffered + caller.buffered > 0);
  });
  t.has(await daemon.metrics(), { circuits: 600, 'refusals_total{reason="buffer-limit"}': 0 });
});

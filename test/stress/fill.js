// Fills every table at once, under the default settings, and reports the peak memory: npm run fill
// It runs in a network namespace of its own. With `-- --cgroup <folder>`, the daemon runs in that cgroup.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { u32 } from '#dist/wire/bytes.js';
import { encodeMessage } from '#dist/wire/messages.js';
import { BINARY, memoryKiB } from '../support/binary.js';
import { startMonitored } from '../support/monitor.js';
import { enterOwnNetwork } from '../support/namespace.js';
import { queuedBytes } from '../support/queues.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { loopbackHost, withTeardown } from '../support/script.js';
import { inParallel, sleep } from '../support/wait.js';

enterOwnNetwork('fill');
for (const name of ['rmem', 'wmem'])
  writeFileSync(`/proc/sys/net/ipv4/tcp_${name}`, '4096 131072 131072');

const { cgroup } = parseArgs({ options: { cgroup: { type: 'string' } } }).values;
const signer = newSigner();
// With this genesis hash, a record without candidates just fits its allowance.
const worlds = Array.from({ length: 10_000 }, () => newNamespace(210));
const padded = (bytes) => ({
  candidates: [{ kind: 'host', address: 'a'.repeat(bytes), priority: 1 }],
});
const register = (world, record) =>
  encodeMessage('register', signedPeer({ ...signer, id: newId() }, world, record));
const discover = (namespace) => encodeMessage('discover', { namespace, cursor: 0, limit: 0 });
let hosts = 0;
const newHost = () => loopbackHost(hosts++);

await withTeardown(async (t) => {
  const command = cgroup && [
    'sh',
    '-c',
    'echo $$ > "$0/cgroup.procs" && exec "$@"',
    cgroup,
    BINARY,
  ];
  const daemon = await startMonitored(t, {}, { command });
  await daemon.logged('started');
  const small = daemon.logs().find(({ memoryMiB }) => memoryMiB);
  const { memoryMiB: limitMiB = 1024, max_records: maxRecords = 200_000 } = small ?? {};
  const peakMiB = () => Math.round(memoryKiB(daemon.child.pid, 'VmHWM') / 1024);
  const socketsMiB = () => Math.round(queuedBytes(daemon.port) / 2 ** 20);
  const most = {};
  async function phase(name, width, count, work) {
    await inParallel(width, count, work);
    for (const [series, value] of Object.entries(await daemon.metrics())) {
      const table = /^table_size\{table="(\w+)|^(connections)/.exec(series)?.slice(1).join('');
      if (table) most[table] = Math.max(most[table] ?? 0, value);
    }
    console.log(`${name}: peak ${peakMiB()} MiB, and ${socketsMiB()} MiB in sockets`);
  }
  async function send(count, packet) {
    const wire = (await daemon.open(newHost())).write(
      ...Array.from({ length: count }, (_, i) => packet(i)),
    );
    for (let i = 0; i < count; i++) await wire.frame();
    wire.socket.resetAndDestroy();
  }

  await phase('lapsed bindings', 8, 2000, () =>
    send(100, () => register(worlds[0], { expiresAtMs: 0 })),
  );
  await phase('departures', 8, 2000, () =>
    send(100, () => register(worlds[0], { event: 'unregister' })),
  );
  await phase('large records', 8, 5000, () =>
    send(1, () => register(worlds[hosts % 100], padded(3600))),
  );
  await phase('worlds', 8, 10_000, (n) => send(1, () => register(worlds[n], padded(1400))));
  await phase('records and quota windows', 16, 100_000, (n) =>
    send(3, (i) =>
      i === 2 ? discover(worlds[n % 10_000]) : register(worlds[n % 10_000], { candidates: [] }),
    ),
  );

  const flood = Buffer.alloc(1 << 20);
  await phase('stalled circuits', 8, 1500, async () => {
    for (const leg of Object.values(await daemon.circuit({ from: newHost() })))
      leg.socket.pause().write(flood);
  });
  await phase('grace periods and punch pairs', 16, 22_000, async (n) => {
    const namespace = worlds[n % 10_000];
    const id = newId();
    const holder = await daemon.reserve(namespace, id, newHost());
    await holder
      .send('punch', { namespace, source: newId(), target: id, candidates: [], goSignalMs: 0 })
      .frame();
    holder.socket.resetAndDestroy();
  });
  const half = Buffer.concat([u32(262_144), flood.subarray(0, 262_000)]);
  await phase('connections, half-read frames and unread replies', 16, 11_000, async (n) => {
    const holder = await daemon.reserve(worlds[n % 10_000], newId(), newHost());
    if (n % 10 === 0) holder.socket.write(half);
    if (n % 10 === 1) holder.write(...Array(20).fill(discover(worlds[n % 100]))).socket.pause();
  });
  await phase('the last connections', 16, 2000, (n) =>
    daemon.reserve(worlds[n], newId(), newHost()),
  );
  await phase('at rest', 1, 1, () => sleep(4000));
  console.log(most);
  assert.deepEqual(
    [most.records, most.bindings, most.connections],
    [maxRecords, 2 * maxRecords, 10_000],
  );
  const settledMiB = Math.round(memoryKiB(daemon.child.pid) / 1024) + socketsMiB();
  console.log(`process and sockets settle at ${settledMiB} MiB`);
  assert.ok(peakMiB() <= limitMiB, `the peak is within ${limitMiB} MiB`);
  assert.ok(settledMiB <= limitMiB, 'so are the process and its sockets together');
});

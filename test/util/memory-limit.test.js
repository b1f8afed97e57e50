import t from 'tap';
import { cgroupLimitBytes } from '#dist/util/memory-limit.js';
import { BINARY } from '../support/binary.js';
import { startMonitored } from '../support/monitor.js';
import { onLinux } from '../support/needs.js';
import { queuedBytes } from '../support/queues.js';
import { inParallel, until } from '../support/wait.js';

const MIB = 1 << 20;

const limitWith = (membership, files) =>
  cgroupLimitBytes((path) =>
    path === '/proc/self/cgroup' ? membership : (files[path.replace('/sys/fs/cgroup/', '')] ?? ''),
  );

t.test('the lowest limit on a cgroup and its parents counts', async (t) => {
  const unlimited = { 'a/b/memory.max': 'max\n' };
  t.equal(limitWith('0::/\n', { 'memory.max': '512\n' }), 512, 'a container');
  t.equal(limitWith('0::/a/b\n', { ...unlimited, 'a/memory.max': '512\n' }), 512, 'a slice');
  t.equal(limitWith('0::/a\n', { 'a/memory.max': '512\n', 'a/memory.high': '400\n' }), 400);
  t.equal(limitWith('0::/a/b\n', unlimited), Infinity);
  t.equal(limitWith('', {}), Infinity, 'another system');
});

t.test('version 1 counts too, also where only its own folder is mounted', async (t) => {
  const membership = '5:cpu:/\n4:memory:/a/b\n0::/\n';
  const unlimited = { 'memory/a/b/memory.limit_in_bytes': '9223372036854771712\n' };
  t.equal(limitWith(membership, { ...unlimited, 'memory/a/memory.limit_in_bytes': '512\n' }), 512);
  t.equal(limitWith(membership, { 'memory/memory.limit_in_bytes': '512\n' }), 512);
});

function startWithMemory(t, bytes, settings) {
  const pretend = `import os from 'node:os'; import { syncBuiltinESMExports } from 'node:module';
    os.totalmem = () => ${bytes}; syncBuiltinESMExports();`;
  const preload = ['--import', `data:text/javascript,${encodeURIComponent(pretend)}`];
  return startMonitored(t, settings, { command: [process.execPath, ...preload, BINARY] });
}

t.test('with little memory, the log gives the lower ceilings, and a setting wins', async (t) => {
  const small = await startWithMemory(t, 512 * MIB);
  const chosen = await startWithMemory(t, 512 * MIB, { max_records: 150_000 });
  t.has(await small.logged('ceilings'), { memoryMiB: 512, waitingMiB: 128, max_records: 17_143 });
  t.has(await chosen.logged('ceilings'), { max_records: 150_000 });
});

t.test('with 256 MiB, stalled circuits are cut down to 64 MiB', onLinux, async (t) => {
  const daemon = await startWithMemory(t, 256 * MIB);
  const data = Buffer.alloc(12 * MIB);
  await inParallel(8, 100, async () => {
    for (const { socket } of Object.values(await daemon.circuit())) socket.pause().write(data);
  });
  await until(async () => (await daemon.metrics())['displacements_total{table="buffers"}'] > 0);
  t.ok(await until(() => queuedBytes(daemon.port) <= 64 * MIB, 15_000, 100));
});

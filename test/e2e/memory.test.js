// The bytes that wait in the heap and in the kernel's sockets.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import t from 'tap';
import { MAX_HEAP_BYTES, MAX_ORPHAN_BYTES, MAX_WAITING_BYTES } from '#dist/net/memory/guard.js';
import { rowKeyOf, sampleQueues } from '#dist/net/memory/queues.js';
import { u32 } from '#dist/wire/bytes.js';
import { startMonitored } from '../support/monitor.js';
import { onLinux } from '../support/needs.js';
import { queuedBytes, sip } from '../support/queues.js';
import { newId, newNamespace } from '../support/records.js';
import { inParallel, sleep, until } from '../support/wait.js';

const HOG = '127.0.0.66';
const LIGHT = '127.0.0.2';
const MIB = 1 << 20;
const DATA = randomBytes(12 * MIB);
const HEAP = 'waiting_bytes{place="heap"}';
const RESETS = 'displacements_total{table="buffers"}';

t.test('queues are found for IPv4, IPv6 and mapped sockets', onLinux, async (t) => {
  for (const [listenOn, host] of [
    ['127.0.0.1', '127.0.0.1'],
    ['::1', '::1'],
    ['::', '127.0.0.1'],
  ]) {
    const server = createServer({ pauseOnConnect: true }).listen(0, listenOn);
    await once(server, 'listening');
    const client = connect(server.address().port, host);
    const [socket] = await once(server, 'connection');
    await new Promise((resolve) => client.write('seven b', resolve));
    t.strictSame((await sampleQueues()).sockets.get(rowKeyOf(socket)), {
      sendBytes: 0,
      receiveBytes: 7,
    });
    for (const each of [client, socket]) each.destroy();
    server.close();
  }
});

t.test("half-sent frames share the heap's ceiling, at their own address's cost", async (t) => {
  const daemon = await startMonitored(t, { request_timeout_seconds: 999 });
  const half = Buffer.concat([u32(262_144), Buffer.alloc(262_000)]);
  const oldest = (await daemon.open(LIGHT)).write(half);
  await inParallel(1, 450, async () => (await daemon.open(HOG)).write(half));
  await until(async () => (await daemon.metrics())[RESETS] > 0);
  t.ok((await daemon.metrics())[HEAP] <= MAX_HEAP_BYTES);
  t.equal(oldest.ended, false);
  daemon.hangUp();
  t.ok(await until(async () => (await daemon.metrics())[HEAP] === 0));
});

t.test('behind a shaper, the sender with the most waiting is reset', async (t) => {
  const open = { per_ip_request_quota: 0, max_connections_per_ip: 0 };
  const daemon = await startMonitored(t, { ...open, circuit_bytes_per_second: 1 });
  const light = await daemon.circuit({ from: LIGHT });
  light.caller.write(Buffer.alloc(200_000));
  await inParallel(8, 700, async () => {
    for (const leg of Object.values(await daemon.circuit({ from: HOG })))
      leg.write(Buffer.alloc(200_000));
  });
  await until(async () => (await daemon.metrics())[RESETS] > 0);
  t.ok((await daemon.metrics())[HEAP] <= MAX_HEAP_BYTES);
  t.equal(light.caller.ended, false);
});

t.test('many circuits that wait with little are not cut', async (t) => {
  const open = { per_ip_request_quota: 0, max_connections_per_ip: 0 };
  const daemon = await startMonitored(t, { ...open, circuit_bytes_per_second: 1 });
  await inParallel(8, 600, async () => {
    const { host, caller } = await daemon.circuit();
    for (const leg of [host, caller]) leg.write(Buffer.alloc(2000));
    await until(() => host.buffered + caller.buffered > 0);
  });
  t.has(await daemon.metrics(), { circuits: 600, [RESETS]: 0 });
});

t.test('stalled circuits are reset until the sockets are under the limit', onLinux, async (t) => {
  const daemon = await startMonitored(t, { per_ip_request_quota: 0 });
  const honest = await daemon.circuit({ from: LIGHT });
  const hurry = sip(t, honest.caller, 200_000);
  honest.host.socket.end(DATA);
  await inParallel(8, 400, async () => {
    for (const { socket } of Object.values(await daemon.circuit({ from: HOG })))
      socket.pause().write(DATA);
  });
  await until(async () => (await daemon.metrics())[RESETS] > 0);
  t.ok(await until(() => queuedBytes(daemon.port) <= MAX_WAITING_BYTES, 15_000, 100));
  t.ok((await daemon.metrics())['waiting_bytes{place="sockets"}'] > 64 * MIB);
  t.match(await (await daemon.get('/')).text(), /buffers\s*<b[^>]*>\d+ displaced/);
  hurry();
  t.ok((await honest.caller.rest()).equals(DATA));
});

t.test(
  "eighty slow downloads are held to their readers' pace, and none is cut",
  onLinux,
  async (t) => {
    const daemon = await startMonitored(t);
    const downloads = [];
    for (let i = 1; i <= 80; i++) downloads.push(await daemon.circuit({ from: `127.0.1.${i}` }));
    for (const { host, caller } of downloads) {
      sip(t, caller, 200_000);
      host.socket.write(DATA);
    }
    await sleep(6000);
    t.ok(queuedBytes(daemon.port) <= MAX_WAITING_BYTES, `${queuedBytes(daemon.port)} bytes`);
    t.has(await daemon.metrics(), { circuits: 80, [RESETS]: 0 });
  },
);

t.test(
  'circuits that close without being read leave a bounded amount in the kernel',
  onLinux,
  async (t) => {
    const daemon = await startMonitored(t, { per_ip_request_quota: 0 });
    const circuits = [];
    for (let i = 0; i < 250; i++) {
      const circuit = await daemon.circuit({ from: HOG });
      circuit.caller.socket.pause().end();
      await circuit.host.rest();
      circuits.push(circuit);
    }
    // One after another and without a pause, so that many close before the daemon's first sample.
    for (const { host } of circuits)
      await new Promise((resolve) => host.socket.end(DATA.subarray(0, 2 * MIB), resolve));
    await sleep(2000);
    const closedBytes = (await sampleQueues()).orphanBytes.get(daemon.port) ?? 0;
    t.ok(closedBytes <= 1.1 * MAX_ORPHAN_BYTES, `${closedBytes} bytes in closed sockets`);
    t.ok(await until(() => queuedBytes(daemon.port) <= MAX_WAITING_BYTES, 15_000, 100));
  },
);

t.test('a holder that never reads is sent one frame more than the kernel takes', async (t) => {
  const daemon = await startMonitored(t, { per_ip_reply_bytes: 0 });
  const [namespace, id] = [newNamespace(), newId()];
  (await daemon.reserve(namespace, id)).socket.pause();
  const candidates = [{ kind: 'host', address: 'a'.repeat(3900), priority: 1 }];
  const sender = await daemon.open();
  for (let i = 0; i < 5000; i++)
    sender.send('punch', { namespace, source: id, target: id, candidates, goSignalMs: 0 });
  await sender.send('discover', { namespace, cursor: 0, limit: 0 }).next();
  const held = (await daemon.metrics())[HEAP];
  t.ok(held > 0 && held < 5000, `${held} bytes`);
});

t.test(
  'a slow reader is not idle, though the daemon has written all that it has',
  onLinux,
  async (t) => {
    const daemon = await startMonitored(t, { circuit_idle_timeout_seconds: 4 });
    const { host, caller } = await daemon.circuit();
    sip(t, caller, 200_000);
    host.write(DATA.subarray(0, 3 * MIB));
    await sleep(7000);
    t.has(await daemon.metrics(), { circuits: 1 });
  },
);

t.test('time for which the daemon was stopped is not idleness', async (t) => {
  const daemon = await startMonitored(t, { circuit_idle_timeout_seconds: 2 });
  const { host, caller } = await daemon.circuit();
  await sleep(300);
  daemon.child.kill('SIGSTOP');
  await sleep(2500);
  daemon.child.kill('SIGCONT');
  await sleep(300);
  t.ok(await caller.reaches(host, 'still open'));
});

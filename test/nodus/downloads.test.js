import { randomBytes } from 'node:crypto';
import t from 'tap';
import { until } from '../support/wait.js';
import { randomShard, shardFrame } from './support/data.js';
import { newAccount } from './support/peers.js';
import { MIB, readAll, startNodus, startOnFakeClock } from './support/relay.js';

const begin = (device, { hash }, from) =>
  device.site.open(`GET /shards/${hash}`, { headers: device.auth, from }).end();

t.test('each holder is tried in turn, and then the buffer', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  const [file_id, shard, nodes] = [await device.addFile(), randomShard(), [node]];
  while (nodes.length < 4) nodes.push(await (await device.pair()).connect());
  for (const holder of nodes) await holder.hold(file_id, shard);
  await device.buffer(file_id, await device.pair(), shard);

  const download = device.download(shard);
  await nodes[0].answer('missing');
  await nodes[1].answer('error');
  await nodes[2].answer('ok');
  await nodes[2].socket.close();
  await nodes[3].socket.next('shard_fetch_request');
  site.clock.advance(30_000);
  t.has(await download, {
    status: 200,
    bytes: shard.bytes,
    headers: { 'content-type': 'application/octet-stream' },
  });
  t.ok((await device.statuses(file_id)).includes('RELAY_BUFFERED'));
  t.equal(await device.status('GET /shards/abc'), 400);
  t.has(await device.download(randomShard()), {
    status: 404,
    body: { error: 'shard_unavailable' },
  });
});

t.test('a node downloads from another, by its signature', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  const [file_id, asker] = [await device.addFile(), await (await device.pair()).connect()];
  const shard = await node.hold(file_id, await asker.hold(file_id));
  const [response] = await Promise.all([
    asker.get(`/node/shards/${shard.hash}`),
    node.serve(shard.bytes),
  ]);
  t.strictSame(response.bytes, shard.bytes);
  t.has(await site.call(`GET /node/shards/${shard.hash}`, undefined, { headers: device.auth }), {
    status: 401,
  });
});

t.test('after the first byte, a fault breaks the connection', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  const shard = await node.hold(await device.addFile());
  const faults = {
    'an early end': (request_id) => node.socket.send('shard_fetch_done', { request_id }),
    'an error': (request_id) =>
      node.socket.send('shard_fetch_result', { request_id, object_id: '', status: 'error' }),
    silence: () => site.clock.advance(30_000),
    'a disconnect': () => node.socket.close(),
  };
  for (const [name, fault] of Object.entries(faults)) {
    const request = begin(device, shard);
    const id = await node.answer();
    node.stream(id, shard.bytes.subarray(0, 10), { isDone: false });
    const reading = readAll(await request.answered);
    fault(id);
    t.has(await reading, { status: 200, isWhole: false }, name);
  }
});

t.test('a download stops at the recorded size, or else at the ceiling', async (t) => {
  const { device, node } = await newAccount(await startNodus(t, { max_shard_bytes_mb: 1 }));
  const file_id = await device.addFile();
  async function received(size_bytes, sentBytes) {
    const shard = await node.hold(file_id, randomShard(), { size_bytes });
    const [{ headers, bytes, isWhole }] = await Promise.all([
      device.download(shard),
      node.serve(randomBytes(sentBytes)),
    ]);
    return [headers['content-length'], bytes.length, isWhole];
  }
  t.strictSame(await received(100, 300_000), ['100', 100, true]);
  t.strictSame(await received(null, 500), [undefined, 500, true]);
  t.strictSame(await received(null, 2 * MIB), [undefined, MIB + 28, true]);
  t.strictSame(await received(5 * MIB, 2 * MIB), [`${MIB + 28}`, MIB + 28, true]);
});

t.test('slow clients stall no node, share a ceiling, and are freed when they leave', async (t) => {
  const { site, device, node } = await newAccount(
    await startNodus(t, { metrics_bind_addr: '127.0.0.1:0' }),
  );
  const file_id = await device.addFile();
  const large = await node.hold(file_id, randomShard(32 * MIB));
  const requests = [];
  for (const from of ['127.0.0.2', ...Array(11).fill('127.0.0.3')]) {
    requests.push(begin(device, large, from));
    await node.serve(large.bytes);
    await node.socket.errors();
  }
  const metrics = await site.metrics();
  t.ok(
    metrics.waiting_bytes > 200 * MIB && metrics.waiting_bytes <= 264 * MIB,
    `${metrics.waiting_bytes} bytes wait`,
  );
  t.ok(metrics['displacements_total{table="response_bytes"}'] > 0);
  t.ok(
    (await readAll(await requests[0].answered)).bytes.equals(large.bytes),
    'the light address loses nothing',
  );
  for (const request of requests) request.destroy();
  t.ok(await until(async () => (await site.metrics()).waiting_bytes === 0));
});

t.test("a node's downloads and acks are read while its long catch-up waits", async (t) => {
  const { device, node } = await newAccount(await startNodus(t));
  const shard = await node.hold(await device.addFile(), randomShard(8 * MIB));
  const filler = ['FOLDER_CREATED', { folder_id: 'folder', filler: 'x'.repeat(MIB) }];
  for (let i = 0; i < 3; i++) await device.commit(...Array(10).fill(filler));
  const download = device.download(shard);
  const id = await node.answer();
  node.socket.ws.pause();
  node.socket.send('sync_hello', { node_id: node.id, cursors: [] });
  node.socket.ws.send(shardFrame('unknown', Buffer.from('stray')));
  node.stream(id, shard.bytes);
  t.ok((await download).bytes.equals(shard.bytes));
  node.socket.ws.resume();
  t.equal((await node.socket.all('event_batch')).flatMap(({ events }) => events).length, 33);
});

t.test('a download waits for few notices, and is not given up meanwhile', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  const stored = await node.hold(await device.addFile());
  const backlog = await device.addFile();
  for (let index = 0; index < 70; index++) await device.buffer(backlog, node, undefined, index);
  const download = device.download(stored);
  const isRequest = ({ type }) => type === 'shard_fetch_request';
  await until(() => node.socket.inbox.some(isRequest));

  // A real node reads its next message only after the fetch, which takes it 25 s here.
  const ahead = node.socket.inbox
    .slice(0, node.socket.inbox.findIndex(isRequest))
    .filter(({ type }) => type === 'pending_notify');
  for (const { payload: notice } of ahead) {
    await node.fetch(notice);
    site.clock.advance(25_000);
    await node.ack(notice, 'verified');
  }
  await node.serve(stored.bytes);

  t.equal(ahead.length, 4);
  t.has(await download, { status: 200, bytes: stored.bytes });
});

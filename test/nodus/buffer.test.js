import t from 'tap';
import { inParallel, sleep, until } from '../support/wait.js';
import { randomShard, version } from './support/data.js';
import { Device, StorageNode, newAccount } from './support/peers.js';
import { MIB, readAll, startNodus, startOnFakeClock } from './support/relay.js';

const MINUTE_MS = 60_000;

async function withFile(site) {
  const account = await newAccount(site);
  return { ...account, file_id: await account.device.addFile() };
}

t.test(
  'a refused upload changes nothing, and a good one replaces the bytes and tokens',
  async (t) => {
    const { site, device, node, file_id } = await withFile(
      await startNodus(t, {}, { env: { MAX_SHARD_BYTES_MB: '1' } }),
    );
    const kept = await device.buffer(file_id, node);
    const [notice, other] = [await node.socket.next('pending_notify'), randomShard(MIB + 28)];
    for (const [status, headers] of [
      [400, { 'x-nodus-hash': kept.hash }],
      [400, { 'x-nodus-hash': 'not a hash' }],
      [400, { 'x-nodus-size': 100 }],
      [400, { 'x-nodus-version-number': 0 }],
      [400, { 'x-nodus-shard-index': '1e0' }],
      [400, { 'x-nodus-file-id': '' }],
      [404, { 'x-nodus-file-id': 'unknown' }],
      [404, { 'x-nodus-target-node': device.id }],
      [401, { cookie: '' }],
    ])
      t.has(
        await device.upload(file_id, node, other, 0, headers),
        { status, isWhole: true },
        JSON.stringify(headers),
      );
    for (const size of [0, MIB + 29, 20 * MIB])
      t.has(
        await device.upload(file_id, node, randomShard(size)),
        { status: 400 },
        `${size} bytes`,
      );

    function chunked(bytes) {
      const request = site.open('POST /buffer/upload', {
        headers: device.uploadHeaders(file_id, node, other),
      });
      request.write(bytes.subarray(0, 10));
      return request.end(bytes.subarray(10)).answered.then(readAll);
    }
    t.has(await chunked(other.bytes.subarray(1)), { status: 400 });
    t.has(await chunked(Buffer.concat([other.bytes, other.bytes])), { status: 400 });
    const abandoned = site.open('POST /buffer/upload', {
      headers: device.uploadHeaders(file_id, node, other),
    });
    abandoned.write('half');
    await until(() => site.bufferFiles().length === 2);
    abandoned.destroy();
    await until(() => site.bufferFiles().length === 1);
    t.strictSame((await device.download(kept)).bytes, kept.bytes);

    const { body } = await chunked(other.bytes);
    t.has(await node.fetch(notice), { status: 401 });
    t.ok(await until(() => `${site.bufferFiles()}` === body.buffer_id));
    t.ok((await node.store(await node.socket.next('pending_notify'))).equals(other.bytes));
    t.ok(await until(() => site.bufferFiles().length === 0));
    t.notMatch(site.log(), '"level":50');
  },
);

t.test('a fetch needs a fresh signature, and a token that is good once', async (t) => {
  const { site, device, node, file_id } = await withFile(await startOnFakeClock(t));
  const second = await device.pair();
  await device.buffer(file_id, node);
  async function renew() {
    node.socket.send('register', { public_key: node.id });
    return (await node.socket.all('pending_notify')).at(-1);
  }
  const status = async (response) => (await response).status;
  const notice = await renew();
  const bearer = { authorization: `Bearer ${notice.fetch_token}` };
  t.equal(await status(new StorageNode(site).fetch(notice)), 401);
  t.equal(
    await status(node.get('/buffer/fetch', { ...bearer, 'x-nodus-signature': 'ab'.repeat(64) })),
    401,
  );
  for (const skewMs of [-300_001, 300_001])
    t.equal(await status(node.get('/buffer/fetch', bearer, site.wallMs() + skewMs)), 401);
  t.equal(await status(node.get(`/buffer/fetch?token=${notice.fetch_token}`)), 400);
  t.equal(await status(node.get('/buffer/fetch')), 401);
  t.equal(await status(second.fetch(notice)), 403, 'none of those has spent it');
  t.equal(await status(node.fetch(notice)), 401, 'the wrong node has');

  const expired = await renew();
  site.clock.skip(10 * MINUTE_MS);
  t.equal(await status(node.fetch(expired)), 401);
  const notices = [await renew(), await renew(), await renew()];
  t.equal(await status(node.fetch(notices[0])), 200);
  t.equal(await status(node.fetch(notices[1])), 409);
  await second.connect();
  await second.ack(notice, 'verified');
  await node.ack(notice, 'received');
  t.strictSame(await device.statuses(file_id), ['NODE_RECEIVING']);
  await node.ack(notice, 'verified');
  t.equal(await status(node.fetch(notices[2])), 404);
});

t.test('a fetch without an ack ends with the socket, or after 30 minutes', async (t) => {
  const { site, device, node, file_id } = await withFile(await startOnFakeClock(t));
  await device.buffer(file_id, node);
  await node.fetch(await node.socket.next('pending_notify'));
  await node.socket.close();
  await until(async () => `${await device.statuses(file_id)}` === 'RELAY_BUFFERED');

  await node.connect();
  await node.fetch(await node.socket.next('pending_notify'));
  site.clock.skip(30 * MINUTE_MS - 1);
  await node.sync();
  t.strictSame(
    [await device.statuses(file_id), await node.socket.all('pending_notify')],
    [['NODE_RECEIVING'], []],
  );
  site.clock.skip(1);
  t.strictSame(await device.statuses(file_id), ['RELAY_BUFFERED']);
  await node.sync();
  t.equal((await node.socket.all('pending_notify')).length, 1);
});

t.test('a node has four notices at most, and gets more as it answers', async (t) => {
  const { site, device, node, file_id } = await withFile(await startNodus(t));
  await node.socket.close();
  await inParallel(1, 8, (index) => device.buffer(file_id, node, undefined, index));
  await site.crash();
  await node.connect();
  const offered = async () =>
    (await node.socket.all('pending_notify')).map(({ shard_index }) => shard_index);
  const notices = await node.socket.all('pending_notify');
  t.equal(notices.length, 4);
  await node.store(notices[0]);
  await node.ack(notices[1], 'failed');
  t.strictSame(await offered(), [4, 5]);
  await node.sync();
  t.strictSame(await offered(), [], 'there is no room');
  for (const notice of notices.slice(2)) await node.store(notice);
  t.strictSame(
    await offered(),
    [1, 6],
    'the failed one comes again, and the unanswered ones do not',
  );
});

t.test('a node has two notices of full shards at most', async (t) => {
  const { device, node, file_id } = await withFile(await startNodus(t));
  const shard = randomShard(8 * MIB + 28);
  await inParallel(1, 3, (index) => device.buffer(file_id, node, shard, index));
  t.equal((await node.socket.all('pending_notify')).length, 2);
});

t.test("an account's quota counts what waits and what is arriving", async (t) => {
  const { site, device, node, file_id } = await withFile(
    await startNodus(t, { buffer_quota_bytes: 250 }),
  );
  await device.buffer(file_id, node);
  const shard = randomShard();
  const slow = site.open('POST /buffer/upload', {
    headers: device.uploadHeaders(file_id, node, shard, 1),
  });
  slow.write(shard.bytes.subarray(0, 1));
  await until(() => site.bufferFiles().length === 2);
  t.has(await device.upload(file_id, node, randomShard(51), 2), { status: 507 });
  t.equal((await slow.end(shard.bytes.subarray(1)).answered).statusCode, 201);
  t.has(
    await device.upload(file_id, node, randomShard(150), 0),
    { status: 201 },
    'it replaces 100 bytes',
  );
  t.has(await device.upload(file_id, node, randomShard(1), 2), { status: 507 });

  const other = new Device(site);
  await site.run('allow', other.email);
  await other.register();
  await other.connect();
  t.has(await other.upload(await other.addFile(), await other.pair(), randomShard(250)), {
    status: 201,
  });
  await node.store((await node.socket.all('pending_notify')).at(-1));
  t.has(await device.upload(file_id, node, randomShard(150), 2), { status: 201 });
});

t.test("the sweep drops old spare copies, and keeps a shard's only one", async (t) => {
  const { site, device, node, file_id } = await withFile(
    await startOnFakeClock(t, { buffer_ttl_hours: 1 }),
  );
  const absent = await device.pair();
  const stored = await node.hold(file_id);
  await device.buffer(file_id, absent, stored);
  const only = await device.buffer(file_id, absent, undefined, 1);
  const onAbsent = async () =>
    (await device.file(file_id)).locations
      .filter(({ node_id }) => node_id === absent.id)
      .map(({ status }) => status);
  site.clock.advance(30 * MINUTE_MS);
  t.strictSame(await onAbsent(), ['RELAY_BUFFERED', 'RELAY_BUFFERED']);
  site.clock.advance(30 * MINUTE_MS);
  await until(() => site.bufferFiles().length === 1);
  t.strictSame(await onAbsent(), ['RELAY_CLEANUP', 'RELAY_BUFFERED']);
  t.strictSame((await device.download(only)).bytes, only.bytes);
});

t.test('shard_upload announces an upload, which lapses', async (t) => {
  const { site, device, node, file_id } = await withFile(await startOnFakeClock(t));
  const { hash } = await device.buffer(file_id, node);
  const announce = (more) =>
    device.socket.attempt('shard_upload', {
      ...version(file_id),
      shard_index: 1,
      hash,
      size: 5,
      transfer_id: 't',
      target_node: node.id,
      ...more,
    });
  t.strictSame(
    [await announce({ version_number: 2 }), await announce({ target_node: 'nobody' })],
    ['not_found', 'not_found'],
  );
  for (const more of [{}, { shard_index: 0 }, { shard_index: 2, target_node: null }])
    t.equal(await announce(more), undefined);
  t.strictSame(await device.statuses(file_id), ['RELAY_BUFFERED', 'UPLOADING']);
  site.clock.advance(30 * MINUTE_MS);
  t.strictSame(await device.statuses(file_id), ['RELAY_BUFFERED']);
});

t.test(
  'shard_fetch asks the buffer or a node, and shard_delete drops only spare copies',
  async (t) => {
    const { site, device, node, file_id } = await withFile(await startNodus(t));
    const second = await (await device.pair()).connect();
    const shard = await device.buffer(file_id, node);
    const first = await node.socket.next('pending_notify');
    const slot = { file_id, shard_index: 0, transfer_id: 't' };
    const fetch = ({ socket }, source, more) =>
      socket.attempt('shard_fetch', { ...slot, source, ...more });
    t.equal(await fetch(device, 'relay_buffer'), 'auth_failed');
    t.equal(await fetch(second, 'relay_buffer'), 'not_found');
    t.equal(await fetch(node, 'relay_buffer', { version_number: 2 }), 'not_found');
    t.equal(await fetch(node, device.id), 'not_found');
    t.equal(await fetch(node, 'relay_buffer'), undefined);
    t.not((await node.socket.next('pending_notify')).fetch_token, first.fetch_token);
    t.equal(await fetch(device, second.id), undefined);
    t.strictSame(await second.socket.next('shard_fetch'), { ...slot, source: second.id });

    await second.hold(file_id);
    t.equal(
      await device.socket.attempt('shard_delete', slot),
      'not_found',
      'the node stores other bytes',
    );
    await second.hold(file_id, shard);
    t.equal(await device.socket.attempt('shard_delete', slot), undefined);
    t.strictSame((await device.statuses(file_id)).sort(), ['NODE_STORED', 'RELAY_CLEANUP']);
    t.ok(await until(() => site.bufferFiles().length === 0));
  },
);

t.test('a slow upload is never cut, but a silent one is', { timeout: 90_000 }, async (t) => {
  const { site, device, node, file_id } = await withFile(await startNodus(t));
  const shard = randomShard(33);
  const [slow, silent] = [0, 1].map((index) =>
    site.open('POST /buffer/upload', {
      headers: device.uploadHeaders(file_id, node, shard, index),
    }),
  );
  silent.write(shard.bytes.subarray(0, 1));
  for (const byte of shard.bytes) {
    slow.write(Buffer.of(byte));
    await sleep(1000);
  }
  t.equal((await slow.end().answered).statusCode, 201);
  await t.rejects(silent.answered);
  t.ok(await until(() => site.bufferFiles().length === 1));
});

// Needs to mount a small file system, so it runs in a mount namespace of its own: npm run test:disk
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { scratch } from '../support/binary.js';
import { until } from '../support/wait.js';
import { randomShard, version } from './support/data.js';
import { newAccount } from './support/peers.js';
import { MIB, startNodus } from './support/relay.js';
import { rebuild } from './support/snapshot.js';

const disk = scratch(t);
execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=40m', 'tmpfs', disk]);
t.teardown(() => execFileSync('umount', ['--lazy', disk]));
const { site, device, node } = await newAccount(
  await startNodus(t, {}, { dataDir: join(disk, 'data') }),
);
const file_id = await device.addFile();
const shards = [];

t.test('shards cannot fill the disk so far that their acks would fail', async (t) => {
  let response;
  do {
    shards.push(randomShard(MIB));
    response = await device.upload(file_id, node, shards.at(-1), shards.length - 1);
  } while (response.status === 201);
  t.equal(response.status, 507);
  t.ok(shards.length > 25);
  await node.store(await node.socket.next('pending_notify'));
  await until(
    async () =>
      (await device.upload(file_id, node, shards.at(-1), shards.length - 1)).status === 201,
  );
  shards.shift();
});

t.test('a full disk refuses each write, and loses nothing that was acknowledged', async (t) => {
  const filler = join(disk, 'filler');
  t.throws(() => writeFileSync(filler, Buffer.alloc(40 * MIB)), { code: 'ENOSPC' });
  const large = (peer, id) => [
    peer.event('FILE_CREATED', { file_id: id, filler: 'x'.repeat(3.9 * MIB) }),
  ];
  t.strictSame(await device.batch(large(device, 'a')), {
    applied_event_ids: [],
    ok: false,
    reason: 'internal_error',
    last_origin_sequence: 2,
  });
  const ofNode = large(node, 'b');
  t.strictSame(await node.batch(ofNode), { applied_event_ids: [] });
  t.equal((await rebuild(node, { file_version: [version('c')] }))[0], 'internal_error');
  t.has(await device.upload(file_id, node, randomShard(), 1), { status: 507 });
  t.has(await device.call('POST /pairing/codes'), { status: 507 });
  t.has(await site.call('GET /health'), {
    status: 503,
    body: { status: 'degraded', services: { database: 'failing', buffer: 'full' } },
  });
  t.match(await site.run('--healthcheck', site.url), { code: 1, stderr: 'full' });
  async function isWhole() {
    for (const shard of shards)
      if (!(await device.download(shard)).bytes.equals(shard.bytes)) return false;
    return true;
  }
  t.ok(await isWhole(), 'reading goes on');

  rmSync(filler);
  for (let i = 0; i < 10; i++) await node.store(await node.socket.next('pending_notify'));
  shards.splice(0, 10);
  await until(async () => (await site.call('GET /health')).status === 200);
  t.strictSame(
    await node.batch(ofNode),
    { applied_event_ids: [ofNode[0].event_id] },
    'the refused batch was not skipped',
  );
  await site.crash();
  t.ok(await isWhole());
  t.strictSame(
    (await device.ask('GET /files')).map((file) => file.file_id),
    ['b', file_id],
  );
  t.equal(site.bufferFiles().length, shards.length);
});

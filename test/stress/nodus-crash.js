// Kills nodus-relay at random moments during uploads, batches and promotions, and checks after each start
// that all that was acknowledged is there, and that no file is left over.
//   npm run crash -- [--rounds 200] [--seed 1]
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { hashOf, randomShard, version } from '../nodus/support/data.js';
import { newAccount } from '../nodus/support/peers.js';
import { startNodus } from '../nodus/support/relay.js';
import { rebuild } from '../nodus/support/snapshot.js';
import { seeded, withTeardown } from '../support/script.js';
import { sleep, until } from '../support/wait.js';

const SLOTS = 8;
const [BATCH_FOLDERS, SNAPSHOT_FOLDERS] = [20, 1500];
const { values } = parseArgs({
  options: { rounds: { type: 'string', default: '200' }, seed: { type: 'string', default: '1' } },
});
const random = seeded(Number(values.seed));
const totals = { rounds: 0, uploads: 0, batches: 0, promotions: 0, killsDuringPromotion: 0 };

await withTeardown(async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  const [file_id, absent] = [await device.addFile(), await device.pair()];
  await node.sync();
  // Each snapshot has the cursors of the start, so every batch must come back through the replay.
  const cursors = node.cursorList;
  /** For each slot, the hash that was acknowledged and any that was on its way. */
  const slots = Array.from({ length: SLOTS }, () => ({ acked: undefined, sent: undefined }));
  const batches = { acked: 0, sent: 0 };
  const snapshots = { acked: 0, sent: 0 };

  async function upload(half) {
    const [index, shard] = [2 * random(SLOTS / 2) + half, randomShard(1 + random(500_000))];
    slots[index].sent = shard.hash;
    await device.buffer(file_id, absent, shard, index);
    slots[index].acked = shard.hash;
    totals.uploads++;
  }

  async function batch() {
    const name = `${++batches.sent}`;
    await device.commit(
      ...Array.from({ length: BATCH_FOLDERS }, (_, i) => [
        'FOLDER_CREATED',
        { folder_id: `batch ${i}`, encrypted_name: name },
      ]),
    );
    batches.acked = batches.sent;
    totals.batches++;
    await sleep(random(120));
  }

  async function promote() {
    const encrypted_name = `${++snapshots.sent}`;
    const folder = Array.from({ length: SNAPSHOT_FOLDERS }, (_, i) => ({
      folder_id: `snapshot ${i}`,
      encrypted_name,
    }));
    assert.deepEqual(
      await rebuild(node, { file_version: [version(file_id)], folder }, { cursors }),
      [],
    );
    snapshots.acked = snapshots.sent;
    totals.promotions++;
    await sleep(random(100));
  }

  /** A change is whole or absent, and is the last that was acknowledged or the one after it. */
  function checkAtomic(folders, prefix, size, progress) {
    const names = folders
      .filter(({ folder_id }) => folder_id.startsWith(prefix))
      .map((folder) => Number(folder.encrypted_name));
    const [found = 0] = names;
    assert.deepEqual(names, Array(found ? size : 0).fill(found), `a ${prefix} is torn`);
    assert.ok(
      [progress.acked, progress.sent].includes(found),
      `${prefix} ${progress.acked} is lost`,
    );
    progress.acked = progress.sent = found;
  }

  async function check() {
    const folders = await device.ask('GET /folders');
    checkAtomic(folders, 'batch', BATCH_FOLDERS, batches);
    checkAtomic(folders, 'snapshot', SNAPSHOT_FOLDERS, snapshots);
    const { locations } = await device.file(file_id);
    for (const [index, slot] of slots.entries()) {
      const hash = locations.find(({ shard_index }) => shard_index === index)?.hash;
      assert.ok([slot.acked, slot.sent].includes(hash), `shard ${index} is lost`);
      if (hash) assert.equal(hashOf((await device.download({ hash })).bytes), hash);
      slot.acked = slot.sent = hash;
    }
    assert.ok(!existsSync(join(site.dataDir, 'staging')));
    // A replaced catalog is erased in the background, and with it the last claim on some files.
    await until(() => site.bufferFiles().length === locations.length);
  }

  for (; totals.rounds < Number(values.rounds); totals.rounds++) {
    let isKilled = false;
    const work = [() => upload(0), () => upload(1), batch, promote].map(async (step) => {
      try {
        while (!isKilled) await step();
      } catch (error) {
        if (!isKilled || error instanceof assert.AssertionError) throw error;
      }
    });
    await Promise.race([sleep(20 + random(900)), ...work]);
    isKilled = true;
    await site.program.stop('SIGKILL');
    await Promise.all(work);
    if (snapshots.sent > snapshots.acked) totals.killsDuringPromotion++;
    await site.boot();
    await check();
    await Promise.all([device.connect(), node.prove()]);
  }
});
console.log(totals);
assert.ok(
  Object.values(totals).every((count) => count > 0),
  'each kind of work was done',
);

// The longest pauses of nodus-relay's event loop, at 100,000 files and 20,000 buffered shards.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { file, keyFor, randomShard, version } from '../test/nodus/support/data.js';
import { NODUS, startNodus } from '../test/nodus/support/relay.js';
import { inProject, scratch } from '../test/support/binary.js';
import { inParallel, until } from '../test/support/wait.js';

const [FILES, SHARDS, DELETED] = [100_000, 20_000, 10_000];
const DAY_MS = 86_400_000;

async function commitAll(peer, changes) {
  for (let at = 0; at < changes.length; at += 500)
    await peer.commit(...changes.slice(at, at + 500));
}

/** All the shards wait for a node that is away, and the other node stores half of them. */
async function fill({ device, node }) {
  const ids = Array.from({ length: FILES + DELETED }, () => randomUUID());
  const shards = Array.from({ length: SHARDS }, () => randomShard());
  const absent = await device.pair();
  device.socket.handlers = { catalog_changed() {} };
  const eventsOf = (file_id) => [
    ['FILE_CREATED', { file_id, encrypted_name: 'n'.repeat(80) }],
    ['FILE_VERSION_ADDED', version(file_id)],
    ['KEY_ENVELOPE_ADDED', { file_id, ...keyFor(device.id), encrypted_key: 'k'.repeat(150) }],
  ];
  await commitAll(device, ids.flatMap(eventsOf));
  await commitAll(
    device,
    ids.slice(FILES).map((id) => ['TOMBSTONE_CREATED', file(id)]),
  );
  await inParallel(8, SHARDS, (n) => device.buffer(ids[n], absent, shards[n]));
  const stored = shards
    .slice(SHARDS / 2)
    .map(({ hash }, n) => [
      'FILE_SHARD_STORED',
      { file_id: ids[SHARDS / 2 + n], version_number: 1, shard_index: 0, hash },
    ]);
  await commitAll(node, stored);
  return absent;
}

export async function pauses(account, t) {
  const { site: first, device, node } = account;
  const absent = await fill(account);
  await first.program.stop();
  // The sweeps run at the start, and by then the spare shards and the tombstones are due.
  const startedMs = performance.now();
  const site = await startNodus(
    t,
    {},
    {
      dataDir: first.dataDir,
      command: [process.execPath, '--import', inProject('bench/pause-probe.js'), NODUS],
      env: { CLOCK_AHEAD_MS: 91 * DAY_MS },
    },
  );
  const figures = { 'Start at those sizes (s)': (performance.now() - startedMs) / 1000 };
  device.site = node.site = site;

  async function measure(name, work) {
    await work();
    site.program.stdout = '';
    site.program.child.kill('SIGUSR2');
    const [, ms] = await until(() => /pause (\S+)\n/.exec(site.program.stdout));
    figures[`Longest pause: ${name} (ms)`] = Number(ms);
  }
  await measure('the sweeps', async () => {
    const sinceMs = performance.now();
    await until(() => site.bufferFiles().length === SHARDS / 2, 300_000, 200);
    figures['The buffer sweep (s)'] = (performance.now() - sinceMs) / 1000;
    await device.logIn(device.email);
    await until(async () => (await device.ask('GET /tombstones')).length === 0, 300_000, 200);
  });
  await measure('the listings', async () => {
    for (const path of ['files', 'folders', 'envelopes/summary', 'envelopes/export']) {
      const response = await site.open(`GET /${path}`, { headers: device.auth }).end().answered;
      await once(response.resume(), 'end');
    }
  });
  await measure('a whole catch-up', async () => {
    await node.prove();
    node.socket.handlers = { event_batch() {} };
    await node.socket.attempt('sync_hello', { node_id: node.id, cursors: [] });
  });
  await measure('a backup', async () => {
    const { code, stderr } = await site.run('backup', join(scratch(t), 'backup'));
    if (code !== 0) throw new Error(stderr);
  });
  await measure("a revoked node's shards moving", () => device.ask(`DELETE /nodes/${absent.id}`));
  await measure("revoking a device with every file's key", () =>
    device.ask(`DELETE /devices/${device.id}`),
  );
  return figures;
}

// The benchmark of nodus-relay, for Linux. See docs/nodus.md.
//   npm run bench:nodus -- [--rounds 3] [--only download,upload,events,idle,signalling,pauses]
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { Worker } from 'node:worker_threads';
import { once } from 'node:events';
import { hashOf, keyFor, randomShard, version } from '../test/nodus/support/data.js';
import { newAccount } from '../test/nodus/support/peers.js';
import { MIB, Site, startNodus } from '../test/nodus/support/relay.js';
import { Socket } from '../test/nodus/support/socket.js';
import { memoryKiB, scratch } from '../test/support/binary.js';
import { startNginx } from '../test/support/nginx.js';
import { loopbackHost, withTeardown } from '../test/support/script.js';
import { inParallel, sleep, until } from '../test/support/wait.js';
import { freePort } from '../test/support/wire.js';
import { quantile, repeat } from './measure.js';
import { pauses } from './nodus-pauses.js';

const SHARD = randomShard(32 * MIB);

async function timeMs(work) {
  const startedMs = performance.now();
  await work();
  return performance.now() - startedMs;
}

/** Runs the two in turn, and gives the speed of each at its median. */
async function speeds(ours, theirs) {
  const times = await repeat(15, async () => [await timeMs(ours), await timeMs(theirs)]);
  return [0, 1].map(
    (side) =>
      SHARD.bytes.length /
      1000 /
      quantile(
        times.map((pair) => pair[side]),
        0.5,
      ),
  );
}

async function download({ site, device, node }, t) {
  await device.buffer(await device.addFile(), node, SHARD);
  const [cwd, nginx] = [scratch(t), new Site(t, await freePort())];
  writeFileSync(join(cwd, 'shard'), SHARD.bytes);
  startNginx(t, cwd, `server { listen 127.0.0.1:${nginx.port}; root ${cwd}; sendfile on; }`);
  await until(() => nginx.call('GET /none').catch(() => false));
  const get = (from, path) => async () => {
    let bytes = 0;
    const response = await from.open(`GET ${path}`, { headers: device.auth }).end().answered;
    await once(
      response.on('data', ({ length }) => (bytes += length)),
      'end',
    );
    if (bytes !== SHARD.bytes.length) throw new Error('the download is not whole');
  };
  const [ours, theirs] = await speeds(get(site, `/shards/${SHARD.hash}`), get(nginx, '/shard'));
  return {
    'Buffered download (MB/s)': ours,
    'nginx (MB/s)': theirs,
    'Download, to nginx': ours / theirs,
  };
}

async function upload({ device, node }, t) {
  const [file_id, dir] = [await device.addFile(), scratch(t)];
  let index = 0;
  const [ours, theirs] = await speeds(
    () => device.buffer(file_id, node, SHARD, index++),
    () => writeFileSync(join(dir, hashOf(SHARD.bytes) + index), SHARD.bytes, { flush: true }),
  );
  return {
    'Upload (MB/s)': ours,
    'Hashing and syncing alone (MB/s)': theirs,
    'Upload, to that': ours / theirs,
  };
}

/** Each batch has the four events of an upload, for each of 125 new files. */
async function events({ device }) {
  let files = 0;
  function uploadEvents() {
    const file_id = randomUUID();
    files++;
    return [
      device.event('FILE_CREATED', { file_id, encrypted_name: 'n'.repeat(80) }),
      device.event('FILE_VERSION_ADDED', version(file_id, { version_hash: SHARD.hash })),
      device.event('KEY_ENVELOPE_ADDED', {
        file_id,
        ...keyFor(device.id),
        encrypted_key: 'k'.repeat(150),
      }),
      device.event('FILE_SHARD_MANIFEST', {
        file_id,
        version_number: 1,
        shard_hashes: [SHARD.hash],
        signature: SHARD.hash.repeat(2),
      }),
    ];
  }
  function batchMs() {
    const batch = Array.from({ length: 125 }, uploadEvents).flat();
    device.socket.inbox = [];
    return timeMs(async () => {
      if (!(await device.batch(batch)).ok) throw new Error('a batch is refused');
    });
  }
  // The mean, because some batches also pay for a checkpoint.
  async function meanMsAround(count) {
    while (files < count - 2500) await batchMs();
    return (await repeat(40, batchMs)).reduce((sum, ms) => sum + ms) / 40;
  }
  const [few, many] = [await meanMsAround(10_000), await meanMsAround(100_000)];
  return {
    'Events a second, 10,000 files': 500_000 / few,
    'Events a second, 100,000 files': 500_000 / many,
    'A batch, 100,000 files to 10,000': many / few,
  };
}

async function idle({ site, device }) {
  await inParallel(16, 5000, (n) =>
    Socket.open(site, { from: loopbackHost(n), headers: device.auth }),
  );
  await sleep(3000);
  return { 'Resident with 5000 idle sockets (MiB)': memoryKiB(site.pid) / 1024 };
}

/** The uploads come from another thread, so that they do not delay this one's messages. */
async function signalling({ site, device, node }) {
  const [file_id, absent] = [await device.addFile(), await device.pair()];
  const headers = Array.from({ length: 8 }, (_, index) =>
    device.uploadHeaders(file_id, absent, SHARD, index),
  );
  const beforeKiB = memoryKiB(site.pid);
  const uploader = new Worker(new URL('nodus-uploads.js', import.meta.url), {
    workerData: { port: site.port, headers, bytes: SHARD.bytes },
  });
  await once(uploader, 'message');
  let isDone = false;
  const exited = once(uploader, 'exit').finally(() => (isDone = true));
  const delaysMs = [];
  node.socket.handlers = {
    webrtc_offer: ({ sdp }) => delaysMs.push(performance.now() - Number(sdp)),
  };
  for (; !isDone; await sleep(12))
    device.socket.send('webrtc_offer', {
      from_peer: device.id,
      to_peer: node.id,
      sdp: `${performance.now()}`,
    });
  await exited;
  await device.socket.errors();
  return {
    'Signalling p99 during eight uploads (ms)': quantile(delaysMs, 0.99),
    'Memory that those uploads add (MiB)': (memoryKiB(site.pid, 'VmHWM') - beforeKiB) / 1024,
  };
}

const WORKLOADS = { download, upload, events, idle, signalling, pauses };
const { values } = parseArgs({
  options: {
    rounds: { type: 'string', default: '3' },
    only: { type: 'string', default: `${Object.keys(WORKLOADS)}` },
  },
});
const samples = {};
for (let round = 1; round <= Number(values.rounds); round++) {
  for (const name of values.only.split(',')) {
    const figures = await withTeardown(async (t) =>
      WORKLOADS[name](await newAccount(await startNodus(t)), t),
    );
    for (const [figure, value] of Object.entries(figures))
      (samples[figure] ??= []).push(Number(value.toPrecision(3)));
  }
}
const summary = (all) => ({
  median: quantile(all, 0.5),
  least: quantile(all, 0),
  most: quantile(all, 1),
});
console.table(
  Object.fromEntries(Object.entries(samples).map(([figure, all]) => [figure, summary(all)])),
);

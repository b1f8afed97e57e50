// What a large directory costs in a restart, and in a pool at rest.
import { startBinary } from '../test/support/binary.js';
import { startMonitored } from '../test/support/monitor.js';
import { startPool } from '../test/support/pool.js';
import { newNamespace } from '../test/support/records.js';
import { sleep, until } from '../test/support/wait.js';
import { cpuPer } from './measure.js';
import { many, registration, sendAll } from './requests.js';

const LASTING = { registration_ttl_seconds: 3000 };

function fill(daemon, records) {
  const worlds = many(50, () => newNamespace());
  return sendAll(
    daemon,
    many(records, (i) => registration(worlds[i % 50])),
    { perConnection: 50 },
  );
}

async function timed(work) {
  const startedMs = performance.now();
  const result = await work();
  return [performance.now() - startedMs, result];
}

export async function restart(_subject, t) {
  const [emptyStartMs, first] = await timed(() => startMonitored(t, LASTING));
  const [emptyStopMs] = await timed((await startBinary(t)).stop);
  await fill(first, 200_000);
  const [stopMs] = await timed(first.stop);
  const [startMs, second] = await timed(() => startMonitored(t, LASTING, { dir: first.dir }));
  if ((await second.metrics()).records !== 200_000) throw new Error('records were lost');
  return { savingMs: stopMs - emptyStopMs, restoringMs: startMs - emptyStartMs };
}

/** All the CPU time of an idle member counts, so this is an upper bound on what comparing costs. */
export async function resting(_subject, t) {
  const { members } = await startPool(t, 3, LASTING);
  await fill(members[0], 100_000);
  for (const member of members)
    await until(async () => (await member.metrics()).records === 100_000);
  // V8 goes on tidying its heap for a while after a burst.
  await sleep(45_000);
  const pid = members.map(({ child }) => child.pid);
  const usPerSecond = await cpuPer(30 * members.length, { pid }, () => sleep(30_000));
  return { restingCpuPercent: usPerSecond / 10_000 };
}

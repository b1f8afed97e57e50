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

/** What a member uses at rest, and a lone daemon with as many records beside it. The pool costs the difference. */
export async function resting(_subject, t) {
  const { members } = await startPool(t, 3, LASTING);
  const lone = await startMonitored(t, LASTING);
  for (const daemon of [lone, members[0]]) await fill(daemon, 100_000);
  for (const member of members)
    await until(async () => (await member.metrics()).records === 100_000);
  // V8 goes on tidying its heap for a while after a burst.
  await sleep(45_000);
  const groups = [members, [lone]].map((daemons) => daemons.map(({ child }) => child.pid));
  const measured = groups.map((pid) => cpuPer(30 * pid.length, { pid }, () => sleep(30_000)));
  const [member, alone] = (await Promise.all(measured)).map((usPerSecond) => usPerSecond / 10_000);
  return { restingCpuPercent: member, poolCpuPercent: member - alone };
}

import { once } from 'node:events';
import { readFileSync, readdirSync } from 'node:fs';

export const quantile = (values, q) =>
  values.toSorted((a, b) => a - b)[Math.floor(q * (values.length - 1))];

/** Time on a processor, all threads together. `pid` may be a list. */
export const cpuUs = (pid) =>
  [pid]
    .flat()
    .flatMap((id) =>
      readdirSync(`/proc/${id}/task`).map((task) => `/proc/${id}/task/${task}/schedstat`),
    )
    .reduce((sum, path) => sum + parseInt(readFileSync(path, 'utf8')) / 1000, 0);

/** The subject's own CPU time per unit of `work`, which the load generator's does not disturb. */
export async function cpuPer(units, { pid }, work) {
  const before = cpuUs(pid);
  await work();
  return (cpuUs(pid) - before) / units;
}

const PING = Buffer.alloc(128);

export async function roundTripUs(stream) {
  const startedMs = performance.now();
  stream.write(PING);
  await once(stream, 'data');
  return 1000 * (performance.now() - startedMs);
}

/** The near end of a circuit whose far end echoes. */
export async function echoing(subject) {
  const [near, far] = await subject.circuit();
  far.on('data', (chunk) => far.write(chunk));
  return near;
}

export async function repeat(count, sample) {
  const samples = [];
  while (samples.length < count) samples.push(await sample());
  return samples;
}

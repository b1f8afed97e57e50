import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

/** Resolves to the first truthy result of `check`. */
export async function until(check, timeoutMs = 15_000, intervalMs = 5) {
  const endMs = performance.now() + timeoutMs;
  while (performance.now() < endMs) {
    const result = await check();
    if (result) return result;
    await sleep(intervalMs);
  }
  throw new Error(`still not true after ${timeoutMs} ms: ${check}`);
}

/** Runs `work(0)` to `work(count - 1)`, `width` at a time. */
export async function inParallel(width, count, work) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: width }, worker));
}

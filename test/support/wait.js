import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

/** Resolves to the first truthy result of `check`. */
export async function until(check, timeoutMs = 15_000) {
  for (const endMs = performance.now() + timeoutMs; performance.now() < endMs; await sleep(5)) {
    const result = await check();
    if (result) return result;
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

export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

export interface Timer {
  cancel(): void;
}

/** Wall time is only for timestamps that peers see. Durations use the monotonic clock. */
export interface Clock {
  wallMs(): number;
  monotonicMs(): number;
  after(delayMs: number, run: () => void): Timer;
}

/** `setTimeout` fires at once when given more than this, about 24.8 days. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  wallMs: () => Date.now(),
  monotonicMs: () => performance.now(),
  after(delayMs, run) {
    let timeout: NodeJS.Timeout;
    const arm = (leftMs: number): void => {
      timeout =
        leftMs > LONGEST_TIMEOUT_MS
          ? setTimeout(arm, LONGEST_TIMEOUT_MS, leftMs - LONGEST_TIMEOUT_MS)
          : setTimeout(run, Math.max(0, Math.ceil(leftMs)));
    };
    arm(delayMs);
    return { cancel: () => clearTimeout(timeout) };
  },
};

export function every(clock: Clock, intervalMs: number, run: () => void): Timer {
  const tick = (): void => {
    timer = clock.after(intervalMs, tick);
    run();
  };
  let timer = clock.after(intervalMs, tick);
  return { cancel: () => timer.cancel() };
}

/** Resolves after `delayMs`, or as soon as `signal` aborts. */
export function pause(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      timer.cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const timer = clock.after(signal?.aborted ? 0 : delayMs, wake);
    signal?.addEventListener('abort', wake);
  });
}

/** Resolves true once `done` holds, or false when `limitMs` has passed. It polls every 20 ms. */
export async function waitUntil(
  clock: Clock,
  limitMs: number,
  done: () => boolean,
): Promise<boolean> {
  const endMs = clock.monotonicMs() + limitMs;
  while (!done()) {
    const leftMs = endMs - clock.monotonicMs();
    if (leftMs <= 0) return false;
    await pause(clock, Math.min(leftMs, 20));
  }
  return true;
}

/** Resolves to what `work` does, or to undefined if that takes longer than `limitMs`. */
export function within<T>(clock: Clock, limitMs: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = clock.after(limitMs, () => resolve(undefined));
    void work.then(resolve, reject).finally(() => timer.cancel());
  });
}

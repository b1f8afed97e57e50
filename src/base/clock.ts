export interface Timer {
  cancel(): void;
}

/** Wall time is only for what peers see. Every duration runs on the monotonic clock. */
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

export const pause = (clock: Clock, delayMs: number): Promise<void> =>
  new Promise((resolve) => clock.after(delayMs, resolve));

/** Resolves true once `done` holds, or false when `limitMs` has passed. For shutdown paths. */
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

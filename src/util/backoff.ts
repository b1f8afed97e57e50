export interface Backoff {
  readonly firstMs: number;
  readonly longestMs: number;
  /** How much longer each delay is than the last. Default 2. */
  readonly factor?: number;
  /** Up to this share of a delay is added at random, so that peers that failed together retry apart. */
  readonly jitter?: number;
}

/** Returns how long to wait after this many failures in a row. 0 failures gives the same delay as 1. */
export function backoffMs(backoff: Backoff, failures: number): number {
  const { firstMs, longestMs, factor = 2, jitter = 0 } = backoff;
  const delayMs = Math.min(firstMs * factor ** Math.max(0, failures - 1), longestMs);
  return delayMs * (1 + jitter * Math.random());
}

import type { Clock } from './clock.js';
import { ExpiringMap } from './expiring-map.js';

/** Past this many windows the oldest is dropped, so a flood of addresses locks nobody out. */
export const MAX_QUOTA_WINDOWS = 100_000;

/** Counts per key in fixed windows, each starting at that key's first request. */
export class Quota {
  readonly #windows: ExpiringMap<{ spent: number }>;

  constructor(clock: Clock) {
    this.#windows = new ExpiringMap(clock, () => MAX_QUOTA_WINDOWS);
  }

  get size(): number {
    return this.#windows.size;
  }

  /** Counts one request and tells whether it is within `limit`. A limit of 0 is no limit. */
  spend(key: string, limit: number, windowMs: number): boolean {
    if (limit === 0) return true;
    const window = this.#windows.get(key);
    if (window) return ++window.spent <= limit;
    this.#windows.set(key, { spent: 1 }, windowMs);
    return true;
  }
}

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

  spent(key: string): number {
    return this.#windows.get(key)?.spent ?? 0;
  }

  /** Counts `amount`, and tells whether the total is within `limit`. A limit of 0 is no limit. */
  spend(key: string, limit: number, windowMs: number, amount = 1): boolean {
    if (limit === 0) return true;
    const window = this.#windows.get(key);
    if (window) return (window.spent += amount) <= limit;
    this.#windows.set(key, { spent: amount }, windowMs);
    return amount <= limit;
  }
}

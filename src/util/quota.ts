import type { Clock } from './clock.js';
import { ExpiringMap } from './expiring-map.js';

/** Past this many windows the oldest is dropped, so a flood of addresses locks nobody out. */
export const MAX_QUOTA_WINDOWS = 100_000;

/** Keeps counts for each key in fixed windows. A window starts at its key's first request. */
export class Quota<Counts> {
  readonly #windows: ExpiringMap<Counts>;
  readonly #windowMs: () => number;
  readonly #newCounts: () => Counts;

  constructor(clock: Clock, windowMs: () => number, newCounts: () => Counts) {
    this.#windows = new ExpiringMap(clock, () => MAX_QUOTA_WINDOWS);
    this.#windowMs = windowMs;
    this.#newCounts = newCounts;
  }

  get size(): number {
    return this.#windows.size;
  }

  /** Returns the counts of the key's current window, for the caller to raise. */
  of(key: string): Counts {
    let counts = this.#windows.get(key);
    if (!counts) this.#windows.set(key, (counts = this.#newCounts()), this.#windowMs());
    return counts;
  }
}

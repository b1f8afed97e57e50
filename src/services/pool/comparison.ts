import { backoffMs } from '../../util/backoff.js';

const INTERVAL = { firstMs: 2000, longestMs: 300_000 };
/** Back off after this many repairs in a row. Some differences are permanent, as when members' limits differ. */
const PROMPT_REPAIRS = 3;

/** Decides when to compare digests with one other member, and which buckets to repair. */
export class Comparison {
  #differing = new Set<number>();
  #repairs = 0;
  #lastMs = -Infinity;

  /** Call it when the totals differ. Returns true if the buckets should be asked for now. */
  begin(nowMs: number): boolean {
    if (nowMs - this.#lastMs < backoffMs(INTERVAL, 1 + this.#repairs - PROMPT_REPAIRS))
      return false;
    this.#lastMs = nowMs;
    return true;
  }

  /** Returns the buckets that differed last time too. The others may only have an update in flight. */
  toRepair(own: Int32Array, theirs: readonly number[]): number[] {
    const differing = theirs.flatMap((hash, bucket) => (hash === own[bucket] ? [] : [bucket]));
    const lasting = differing.filter((bucket) => this.#differing.has(bucket));
    this.#differing = new Set(differing);
    this.#repairs = lasting.length > 0 ? this.#repairs + 1 : 0;
    return lasting;
  }

  reset(): void {
    if (this.#differing.size > 0) this.#differing = new Set();
    this.#repairs = 0;
  }
}

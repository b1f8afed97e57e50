import type { Clock } from '../base/clock.js';
import { ExpiringMap } from '../base/expiring-map.js';
import { claimNamed, nameOf, type Claim } from './claim.js';
import { DAY_MS, type DirectoryLimits } from './limits.js';

/** The issuedAt of each claim's last departure, so that no earlier record can bring it back. */
export class Departures {
  readonly #limits: DirectoryLimits;
  readonly #issuedAtMs: ExpiringMap<number>;

  constructor(clock: Clock, limits: DirectoryLimits) {
    this.#limits = limits;
    this.#issuedAtMs = new ExpiringMap(clock, () => limits.max_records);
  }

  get size(): number {
    return this.#issuedAtMs.size;
  }

  /** For as long as an earlier record could still pass for fresh. */
  get #keepMs(): number {
    return Math.max(DAY_MS, 2000 * this.#limits.clock_skew_seconds);
  }

  overrides(claim: Claim, issuedAtMs: number): boolean {
    return this.size > 0 && issuedAtMs <= (this.#issuedAtMs.get(nameOf(claim)) ?? -1);
  }

  add(claim: Claim, issuedAtMs: number): void {
    this.#issuedAtMs.set(nameOf(claim), issuedAtMs, this.#keepMs);
  }

  /** Those added after the monotonic time `sinceMs`, with an undefined for each of the others. */
  *since(sinceMs: number): Iterable<(Claim & { issuedAtMs: number }) | undefined> {
    for (const { key, value, dueMs } of this.#issuedAtMs.entries()) {
      yield dueMs - this.#keepMs >= sinceMs ? { ...claimNamed(key), issuedAtMs: value } : undefined;
    }
  }
}

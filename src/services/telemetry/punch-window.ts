import { NAT_PAIRS, type NatPair } from '../../wire/reasons.js';
import { zeroes } from '../../util/counts.js';
import { MAX_PUNCH_PAIRS, pairKey } from '../../relay/punches.js';
import type { Pair } from '../../wire/message-types.js';

/** Counts hole punches. The relay cannot see the result, so it assumes success unless the pair opens a circuit. */
export class PunchWindow {
  readonly #attempts = zeroes(NAT_PAIRS);
  readonly #failures = zeroes(NAT_PAIRS);
  readonly #open = new Map<string, Record<NatPair, number>>();

  signalled(pair: Pair, natPair: NatPair): void {
    const key = pairKey(pair);
    // When the table is full, skip the attempt: an untracked one would count as a success.
    if (!this.#open.has(key) && this.#open.size >= MAX_PUNCH_PAIRS) return;
    const open = this.#open.get(key) ?? zeroes(NAT_PAIRS);
    this.#open.set(key, open);
    open[natPair]++;
    this.#attempts[natPair]++;
  }

  relayed(pair: Pair): void {
    const open = this.#open.get(pairKey(pair));
    if (!open) return;
    this.#open.delete(pairKey(pair));
    for (const natPair of NAT_PAIRS) this.#failures[natPair] += open[natPair];
  }

  /** Returns one row for each combination of NAT types that had attempts. */
  rows(): { attempts: number; successes: number; nat_pair: NatPair }[] {
    return NAT_PAIRS.filter((natPair) => this.#attempts[natPair] > 0).map((natPair) => ({
      attempts: this.#attempts[natPair],
      successes: this.#attempts[natPair] - this.#failures[natPair],
      nat_pair: natPair,
    }));
  }
}

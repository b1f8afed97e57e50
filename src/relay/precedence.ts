import type { Clock } from '../base/clock.js';
import { ExpiringMap } from '../base/expiring-map.js';
import { MAX_GAPS, lineOf } from './lines.js';
import type { Offer, WaitingCall } from './ports.js';

/** How long a reservation is left for another member to take up, before a later call may. */
const YIELD_MS = 100;

/** Keeps calls in order of arrival across a pool. Otherwise the holder's own would always win. */
export class Precedence {
  readonly #clock: Clock;
  readonly #longestWaitMs: number;
  /** By line, then by call: when each call that waits at another member was heard of. */
  readonly #elsewhere: ExpiringMap<Map<string, number>>;
  readonly #yieldedUntilMs = new WeakMap<Offer, number>();

  constructor(clock: Clock, longestWaitMs: number) {
    this.#clock = clock;
    this.#longestWaitMs = longestWaitMs;
    this.#elsewhere = new ExpiringMap(clock, () => MAX_GAPS);
  }

  note({ namespace, target, name }: WaitingCall, isWaiting: boolean): void {
    const line = lineOf(namespace, target);
    const calls = this.#elsewhere.get(line) ?? new Map<string, number>();
    const nowMs = this.#clock.monotonicMs();
    if (isWaiting) calls.set(name, nowMs);
    for (const [other, heardMs] of calls) {
      if (heardMs < nowMs - this.#longestWaitMs || (other === name && !isWaiting))
        calls.delete(other);
    }
    if (calls.size > 0) this.#elsewhere.set(line, calls, this.#longestWaitMs);
    else this.#elsewhere.delete(line);
  }

  /** Whether a call that arrived at `arrivedMs` must leave `offer` for now. If so, `retry` is called. */
  yields(offer: Offer, arrivedMs: number, retry: () => void): boolean {
    if (this.#elsewhere.size === 0) return false;
    const [oldestMs = Infinity] =
      this.#elsewhere.get(lineOf(offer.namespace, offer.peer))?.values() ?? [];
    if (oldestMs >= arrivedMs) return false;
    const nowMs = this.#clock.monotonicMs();
    const untilMs = this.#yieldedUntilMs.get(offer);
    if (untilMs !== undefined) return nowMs < untilMs;
    this.#yieldedUntilMs.set(offer, nowMs + YIELD_MS);
    // A little later than the end of the wait, since a timer can fire a moment early.
    this.#clock.after(YIELD_MS + 5, retry);
    return true;
  }
}

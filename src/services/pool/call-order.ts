import { MAX_WAIT_MS } from '../../relay/call-queue.js';
import type { Call, ReservationInfo } from '../../relay/interfaces.js';
import type { Relay } from '../../relay/relay.js';
import { MAX_GRACE_PERIODS, hostKeyOf } from '../../relay/reservation-index.js';
import { ExpiringMap } from '../../util/expiring-map.js';
import type { WaitingCall } from './messages.js';

/** How long a reservation is left for an earlier call at another member. */
const DEFER_MS = 100;

/** Keeps one order of waiting calls across the pool. Without it, local calls would always win. */
export class CallOrder {
  readonly #relay: Relay;
  /** For each host, the calls that wait at other members, and when each was heard of. */
  readonly #remoteCalls: ExpiringMap<Map<string, number>>;
  readonly #deferredUntilMs = new WeakMap<ReservationInfo, number>();

  constructor(relay: Relay) {
    this.#relay = relay;
    this.#remoteCalls = new ExpiringMap(relay.clock, () => MAX_GRACE_PERIODS);
  }

  /** Records that a call has begun, or ceased, to wait at another member. */
  update({ namespace, target, name }: WaitingCall, isWaiting: boolean): void {
    const host = hostKeyOf(namespace, target);
    const calls = this.#remoteCalls.get(host) ?? new Map<string, number>();
    const nowMs = this.#relay.clock.monotonicMs();
    if (isWaiting) calls.set(name, nowMs);
    else calls.delete(name);
    for (const [other, heardMs] of calls) {
      if (heardMs < nowMs - MAX_WAIT_MS) calls.delete(other);
    }
    if (calls.size > 0) this.#remoteCalls.set(host, calls, MAX_WAIT_MS);
    else this.#remoteCalls.delete(host);
    if (!isWaiting) this.#relay.calls.match(namespace, target);
  }

  defers(call: Call, reservation: ReservationInfo): boolean {
    if (this.#remoteCalls.size === 0) return false;
    const { clock, calls } = this.#relay;
    const { namespace, peer } = reservation;
    const [oldestMs = Infinity] = this.#remoteCalls.get(hostKeyOf(namespace, peer))?.values() ?? [];
    if (oldestMs >= call.queuedMs) return false;
    const nowMs = clock.monotonicMs();
    const untilMs = this.#deferredUntilMs.get(reservation);
    if (untilMs !== undefined) return nowMs < untilMs;
    this.#deferredUntilMs.set(reservation, nowMs + DEFER_MS);
    // The retry is a little late, because a timer can fire a moment early.
    clock.after(DEFER_MS + 5, () => calls.match(namespace, peer));
    return true;
  }
}

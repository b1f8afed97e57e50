import { MAX_WAIT_MS } from '../../relay/call-queue.js';
import type { Call, Contender, ReservationInfo } from '../../relay/interfaces.js';
import type { Relay } from '../../relay/relay.js';
import { MAX_GRACE_PERIODS, hostKeyOf } from '../../relay/reservation-index.js';
import { ExpiringMap } from '../../util/expiring-map.js';
import type { WaitingCall } from './messages.js';

/** How long local calls leave a reservation free for a call at another member that is ahead of them. */
const DEFER_MS = 100;

/** Puts the calls that wait at all members in one order. Without it, local calls would always win. */
export class CallOrder {
  readonly #relay: Relay;
  /** For each host, the calls that wait at other members. Their arrival time is when this member heard of them. */
  readonly #remoteCalls: ExpiringMap<Map<string, Contender>>;
  readonly #deferredUntilMs = new WeakMap<ReservationInfo, number>();

  constructor(relay: Relay) {
    this.#relay = relay;
    this.#remoteCalls = new ExpiringMap(relay.clock, () => MAX_GRACE_PERIODS);
  }

  /** Records that a call has begun, or ceased, to wait at another member. */
  update(call: WaitingCall, isWaiting: boolean): void {
    const { namespace, target, name, share } = call;
    const host = hostKeyOf(namespace, target);
    const calls = this.#remoteCalls.get(host) ?? new Map<string, Contender>();
    const nowMs = this.#relay.clock.monotonicMs();
    if (isWaiting) calls.set(name, { arrivedMs: nowMs, share });
    else calls.delete(name);
    if (call.isBridged) this.#relay.calls.priority.served(host, share);
    for (const [other, { arrivedMs }] of calls) {
      if (arrivedMs < nowMs - MAX_WAIT_MS) calls.delete(other);
    }
    if (calls.size > 0) this.#remoteCalls.set(host, calls, MAX_WAIT_MS);
    else this.#remoteCalls.delete(host);
    if (!isWaiting) this.#relay.calls.match(namespace, target);
  }

  defers(queue: readonly Call[], reservation: ReservationInfo): boolean {
    const { clock, calls } = this.#relay;
    const { namespace, peer } = reservation;
    const host = hostKeyOf(namespace, peer);
    const remote = this.#remoteCalls.get(host);
    if (!remote) return false;
    const all = [...queue, ...remote.values()].sort((a, b) => a.arrivedMs - b.arrivedMs);
    const next = calls.priority.next(host, all);
    if (queue.some((call) => call === next)) return false;
    const nowMs = clock.monotonicMs();
    const untilMs = this.#deferredUntilMs.get(reservation);
    if (untilMs !== undefined) return nowMs < untilMs;
    this.#deferredUntilMs.set(reservation, nowMs + DEFER_MS);
    // The retry is a little late, because a timer can fire a moment early.
    clock.after(DEFER_MS + 5, () => calls.match(namespace, peer));
    return true;
  }
}

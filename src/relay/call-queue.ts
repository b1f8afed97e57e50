import { Shares } from '../net/shares.js';
import { Deadlines, UNSCHEDULED } from '../util/deadlines.js';
import { hexBytes, type Namespace, type NodeId } from '../wire/ids.js';
import type { Pair } from '../wire/message-types.js';
import { encodeMessage } from '../wire/messages.js';
import type { Refusal } from '../wire/reasons.js';
import { CallPriority } from './call-priority.js';
import type { Circuits } from './circuits.js';
import type { Call, Caller, RelayContext, RemoteReservation, Reservation } from './interfaces.js';
import { hostKeyOf, type HostKey, type ReservationIndex } from './reservation-index.js';
import type { Reservations } from './reservations.js';

export const MAX_WAIT_MS = 10_000;
const MAX_WAITING_PER_ID = 64;

interface CallContext extends RelayContext {
  readonly index: ReservationIndex;
  readonly reservations: Reservations;
  readonly circuits: Circuits;
}

/** Matches each call with a reservation, and holds it meanwhile if the host is about to reserve. */
export class CallQueue {
  readonly priority: CallPriority;
  readonly #context: CallContext;
  /** In order of arrival. A call that is being forwarded is in no queue, but keeps its deadline. */
  readonly #queues = new Map<HostKey, Call[]>();
  readonly #deadlines: Deadlines<Call>;

  constructor(context: CallContext) {
    this.#context = context;
    this.priority = new CallPriority(context.clock);
    this.#deadlines = new Deadlines(context.clock, (call) => this.#timeOut(call));
  }

  get waiting(): number {
    return this.#deadlines.size;
  }

  get queues(): number {
    return this.#queues.size;
  }

  /** The call may be bridged or refused before this returns. */
  place(caller: Caller, pair: Pair): Call {
    const { clock, index, source } = this.#context;
    const arrivedMs = clock.monotonicMs();
    const call = { pair, caller, share: caller.share, arrivedMs, dueMs: 0, heapIndex: UNSCHEDULED };
    const isKnown = index.choose(pair.namespace, pair.target) !== undefined;
    const waitMs = isKnown ? MAX_WAIT_MS : source?.lookupDelayMs;
    if (waitMs) {
      this.#deadlines.set(call, call.arrivedMs + waitMs);
      this.#enqueue(call);
    } else {
      caller.refuseCall('no-reservation');
    }
    return call;
  }

  /** Gives the calls that wait for this id every reservation that can take one now. */
  match(namespace: Namespace, id: NodeId): void {
    const { index, source } = this.#context;
    const host = hostKeyOf(namespace, id);
    const queue = this.#queues.get(host) ?? [];
    while (queue.length > 0) {
      const reservation = index.choose(namespace, id);
      if (typeof reservation !== 'object' || reservation.holder?.midRequest) return;
      const call = this.priority.next(host, queue);
      if (!call || source?.defers(queue, reservation)) return;
      if (!call.caller.claimHostSlot(reservation)) {
        this.#refuse(call, 'connection-limit');
      } else if (reservation.holder) {
        this.remove(call, true);
        this.bridge(call.caller, call.pair, reservation);
      } else {
        void this.#forward(call, reservation);
      }
    }
  }

  /** Unlike `match`, it is safe to call in the middle of a match. */
  matchSoon(namespace: Namespace, id: NodeId): void {
    if (!this.#queues.has(hostKeyOf(namespace, id))) return;
    this.#context.clock.after(0, () => this.match(namespace, id));
  }

  bridge(caller: Caller, pair: Pair, reservation: Reservation): void {
    const { reservations, circuits } = this.#context;
    const { holder, proof } = reservation;
    const isGenuine = reservations.proofHolds(reservation);
    reservations.end(reservation, 'used');
    if (!isGenuine) {
      holder.close();
      caller.refuseCall('bad-proof');
      return;
    }
    holder.send(encodeMessage('incoming', { ...pair, proof: hexBytes(proof) }));
    circuits.open(pair, caller.bridge(), holder.bridge(caller), reservation);
  }

  remove(call: Call, isBridged = false): void {
    const { namespace, target } = call.pair;
    if (isBridged) this.priority.served(hostKeyOf(namespace, target), call.share);
    this.#deadlines.delete(call);
    this.#dequeue(call);
    this.#context.emit('callEnded', call, isBridged);
  }

  refuseAll(reason: Refusal): void {
    for (const call of this.#deadlines.all()) this.#refuse(call, reason);
  }

  /** A call whose host became known during the look-up delay gets the full wait. */
  #timeOut(call: Call): void {
    const fullWaitMs = call.arrivedMs + MAX_WAIT_MS;
    const isKnown = this.#context.index.choose(call.pair.namespace, call.pair.target);
    if (isKnown && call.dueMs < fullWaitMs) this.#deadlines.set(call, fullWaitMs);
    else this.#refuse(call, 'no-reservation');
  }

  #enqueue(call: Call): void {
    const { namespace, target } = call.pair;
    const host = hostKeyOf(namespace, target);
    const queue = this.#queues.get(host) ?? [];
    const position = queue.findLastIndex(({ arrivedMs }) => arrivedMs <= call.arrivedMs) + 1;
    queue.splice(position, 0, call);
    this.#queues.set(host, queue);
    this.match(namespace, target);
    const displaced = queue.length > MAX_WAITING_PER_ID && latestOfBusiestAddress(queue);
    if (displaced) this.#refuse(displaced, 'queue-full');
    if (queue.includes(call)) this.#context.emit('callQueued', call);
  }

  #dequeue(call: Call): void {
    const host = hostKeyOf(call.pair.namespace, call.pair.target);
    const queue = this.#queues.get(host);
    if (!queue?.includes(call)) return;
    queue.splice(queue.indexOf(call), 1);
    if (queue.length === 0) this.#queues.delete(host);
  }

  #refuse(call: Call, reason: Refusal): void {
    this.remove(call);
    call.caller.refuseCall(reason);
  }

  /** If another call gets the reservation first, this one returns to its queue here. */
  async #forward(call: Call, reservation: RemoteReservation): Promise<void> {
    const { index, circuits } = this.#context;
    this.#dequeue(call);
    this.#deadlines.set(call, call.arrivedMs + MAX_WAIT_MS);
    index.remove(reservation);
    index.startGracePeriod(reservation, true);
    const remote = await reservation.dial(call);
    const hasEnded = call.heapIndex === UNSCHEDULED;
    // A caller that has hung up meanwhile has had its turn all the same.
    if (remote) this.remove(call, true);
    if (hasEnded) {
      remote?.leg.account.stream.destroy();
    } else if (remote) {
      circuits.open(call.pair, call.caller.bridge(), remote.leg, remote.limits);
    } else {
      this.#enqueue(call);
    }
  }
}

/** If several addresses tie for the most waiting calls, the latest of all their calls is chosen. */
function latestOfBusiestAddress(queue: readonly Call[]): Call | undefined {
  const shares = new Shares(() => undefined, 0);
  for (const { share } of queue) shares.add(share, 1);
  return queue.findLast(({ share }) => shares.get(share)?.amount === shares.largest?.amount);
}

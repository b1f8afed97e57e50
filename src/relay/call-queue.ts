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

/** Matches each call with a reservation, and queues it while its host is expected to reserve again. */
export class CallQueue {
  readonly priority: CallPriority;
  readonly #context: CallContext;
  /** Each host's calls, in order of arrival. A call leaves its queue while it is being forwarded. */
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

  /** Connects this id's waiting calls, for as long as it has a reservation that can take one. */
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

  /** Defers `match` to a timer, so this is safe to call while a match is running. */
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

  /** Refuses the call, unless its host turned up during `lookupDelayMs`: then it gets the full wait. */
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

  /** Sends the call to the daemon that holds the reservation, and queues it again if that fails. */
  async #forward(call: Call, reservation: RemoteReservation): Promise<void> {
    const { index, circuits } = this.#context;
    this.#dequeue(call);
    this.#deadlines.set(call, call.arrivedMs + MAX_WAIT_MS);
    index.remove(reservation);
    index.startGracePeriod(reservation, true);
    const remote = await reservation.dial(call);
    const hasEnded = call.heapIndex === UNSCHEDULED;
    // The reservation is used even if the caller has hung up since, so count the call as served.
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

/** Returns the newest call among those of the address, or addresses, with the most calls waiting. */
function latestOfBusiestAddress(queue: readonly Call[]): Call | undefined {
  const shares = new Shares(() => undefined, 0);
  for (const { share } of queue) shares.add(share, 1);
  return queue.findLast(({ share }) => shares.get(share)?.amount === shares.largest?.amount);
}

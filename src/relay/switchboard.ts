import { randomUUID } from 'node:crypto';
import type { Address } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import { Deadlines, UNSCHEDULED, type Scheduled } from '../base/deadlines.js';
import type { Refusal } from '../base/reasons.js';
import { hexBytes, type Namespace, type NodeId } from '../wire/ids.js';
import type { Pair } from '../wire/message-types.js';
import { encodeMessage } from '../wire/messages.js';
import type { Circuits } from './circuits.js';
import { lineOf, type Line, type Lines } from './lines.js';
import type { Caller, RelayPool, RemoteOffer, WaitingCall } from './ports.js';
import { Precedence } from './precedence.js';
import type { Reservation, Reservations } from './reservations.js';

const MAX_WAIT_MS = 10_000;
const MAX_WAITING_PER_ID = 64;
/** In a pool, a call can arrive just ahead of the news of its reservation. */
const NEWS_MS = 200;

export interface Call extends Scheduled {
  readonly pair: Pair;
  readonly caller: Caller;
  readonly arrivedMs: number;
  /** What the pool was told, if the call had to wait. */
  told?: WaitingCall;
}

export interface SwitchboardParts {
  readonly clock: Clock;
  readonly lines: Lines;
  readonly reservations: Reservations;
  readonly circuits: Circuits;
  readonly pool: RelayPool | undefined;
}

/** Puts each call through to a reservation, or holds it while the host reserves again. */
export class Switchboard {
  readonly #parts: SwitchboardParts;
  /** In order of arrival. A call on its way to another member is in none, but is still waiting. */
  readonly #queues = new Map<Line, Call[]>();
  readonly #waiting: Deadlines<Call>;
  readonly #precedence: Precedence;

  constructor(parts: SwitchboardParts) {
    this.#parts = parts;
    this.#precedence = new Precedence(parts.clock, MAX_WAIT_MS);
    this.#waiting = new Deadlines(parts.clock, (call) => {
      const lastMs = call.arrivedMs + MAX_WAIT_MS;
      const hasNews =
        call.dueMs < lastMs && parts.lines.choose(call.pair.namespace, call.pair.target);
      if (hasNews) this.#waiting.set(call, lastMs);
      else this.#refuse(call, 'no-reservation');
    });
  }

  get waiting(): number {
    return this.#waiting.size;
  }

  /** The call may be bridged or refused before this returns. */
  place(caller: Caller, pair: Pair): Call {
    const { clock, lines, pool } = this.#parts;
    const call = { pair, caller, arrivedMs: clock.monotonicMs(), dueMs: 0, slot: UNSCHEDULED };
    const isExpected = lines.choose(pair.namespace, pair.target) !== undefined;
    if (isExpected || pool?.hasOthers) {
      this.#waiting.set(call, call.arrivedMs + (isExpected ? MAX_WAIT_MS : NEWS_MS));
      this.#enqueue(call);
    } else {
      caller.refuseCall('no-reservation');
    }
    return call;
  }

  /** A call has begun, or ceased, to wait at another member. */
  noteElsewhere(call: WaitingCall, isWaiting: boolean): void {
    this.#precedence.note(call, isWaiting);
    if (!isWaiting) this.putThrough(call.namespace, call.target);
  }

  /** Gives waiting calls the reservations that can take them now. */
  putThrough(namespace: Namespace, id: NodeId): void {
    const queue = this.#queues.get(lineOf(namespace, id)) ?? [];
    for (let call = queue[0]; call; call = queue[0]) {
      const choice = this.#parts.lines.choose(namespace, id);
      if (typeof choice !== 'object' || choice.holder?.midRequest) return;
      if (this.#precedence.yields(choice, call.arrivedMs, () => this.putThrough(namespace, id)))
        return;
      if (choice.holder) {
        this.withdraw(call);
        this.bridge(call.caller, call.pair, choice);
      } else {
        void this.#forward(call, choice);
      }
    }
  }

  bridge(caller: Caller, pair: Pair, reservation: Reservation): void {
    const { reservations, circuits } = this.#parts;
    const { holder, proof } = reservation;
    const genuine = reservations.proofHolds(reservation);
    reservations.end(reservation, 'used');
    if (!genuine) {
      holder.close();
      caller.refuseCall('bad-proof');
      return;
    }
    holder.send(encodeMessage('incoming', { ...pair, proof: hexBytes(proof) }));
    circuits.open(pair, caller.bridge(), holder.bridge(), reservation);
  }

  withdraw(call: Call): void {
    this.#waiting.delete(call);
    this.#dequeue(call);
    if (call.told) this.#parts.pool?.waiting(call.told, false);
    call.told = undefined;
  }

  refuseAll(reason: Refusal): void {
    for (const call of this.#waiting.all()) this.#refuse(call, reason);
  }

  #enqueue(call: Call): void {
    const { namespace, target } = call.pair;
    const line = lineOf(namespace, target);
    const queue = this.#queues.get(line) ?? [];
    this.#queues.set(line, queue);
    queue.splice(queue.findLastIndex(({ arrivedMs }) => arrivedMs <= call.arrivedMs) + 1, 0, call);
    this.putThrough(namespace, target);
    const displaced = queue.length > MAX_WAITING_PER_ID && latestOfGreediest(queue);
    if (displaced) this.#refuse(displaced, 'queue-full');
    const { pool } = this.#parts;
    if (pool?.hasOthers && !call.told && queue.includes(call)) {
      pool.waiting((call.told = { namespace, target, name: randomUUID() }), true);
    }
  }

  #dequeue(call: Call): void {
    const line = lineOf(call.pair.namespace, call.pair.target);
    const queue = this.#queues.get(line);
    if (!queue?.includes(call)) return;
    queue.splice(queue.indexOf(call), 1);
    if (queue.length === 0) this.#queues.delete(line);
  }

  #refuse(call: Call, reason: Refusal): void {
    this.withdraw(call);
    call.caller.refuseCall(reason);
  }

  /** A call that loses the reservation to another comes back here to wait, so it never takes a second hop. */
  async #forward(call: Call, offer: RemoteOffer): Promise<void> {
    const { lines, circuits } = this.#parts;
    this.#dequeue(call);
    this.#waiting.set(call, call.arrivedMs + MAX_WAIT_MS);
    lines.remove(offer);
    lines.expectBack(offer, true);
    const far = await offer.dial(call.pair);
    if (call.slot === UNSCHEDULED) {
      far?.leg.socket.destroy();
    } else if (far) {
      this.withdraw(call);
      circuits.open(call.pair, call.caller.bridge(), far.leg, far.ceilings);
    } else {
      this.#enqueue(call);
    }
  }
}

/** Among addresses that tie for the most places, the latest call of all goes. */
function latestOfGreediest(queue: readonly Call[]): Call | undefined {
  const places = new Map<Address, number>();
  for (const { caller } of queue) places.set(caller.address, (places.get(caller.address) ?? 0) + 1);
  const most = Math.max(...places.values());
  return queue.findLast(({ caller }) => places.get(caller.address) === most);
}

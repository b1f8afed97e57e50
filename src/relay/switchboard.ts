import type { Address } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import { Deadlines, UNSCHEDULED, type Scheduled } from '../base/deadlines.js';
import type { Refusal } from '../base/reasons.js';
import { hexBytes, type Namespace, type NodeId } from '../wire/ids.js';
import type { Pair } from '../wire/message-types.js';
import { encodeMessage } from '../wire/messages.js';
import type { Circuits } from './circuits.js';
import type { Caller } from './ports.js';
import { lineOf, type Line, type Reservation, type Reservations } from './reservations.js';

export const MAX_WAIT_MS = 10_000;
export const MAX_WAITING_PER_ID = 64;

export interface Call extends Scheduled {
  readonly pair: Pair;
  readonly caller: Caller;
}

/** Puts each call through to a reservation, or holds it while the host reserves again. */
export class Switchboard {
  readonly #clock: Clock;
  readonly #reservations: Reservations;
  readonly #circuits: Circuits;
  /** In order of arrival. */
  readonly #queues = new Map<Line, Call[]>();
  readonly #waiting: Deadlines<Call>;

  constructor(clock: Clock, reservations: Reservations, circuits: Circuits) {
    this.#clock = clock;
    this.#reservations = reservations;
    this.#circuits = circuits;
    this.#waiting = new Deadlines(clock, (call) => this.#refuse(call, 'no-reservation'));
  }

  get waiting(): number {
    return this.#waiting.size;
  }

  /** The call may be bridged or refused before this returns. */
  place(caller: Caller, pair: Pair): Call {
    const { namespace, target } = pair;
    const call = { pair, caller, dueMs: 0, slot: UNSCHEDULED };
    if (!this.#reservations.choose(namespace, target)) {
      caller.refuseCall('no-reservation');
      return call;
    }
    const line = lineOf(namespace, target);
    const queue = this.#queues.get(line) ?? [];
    this.#queues.set(line, queue);
    queue.push(call);
    this.#waiting.set(call, this.#clock.monotonicMs() + MAX_WAIT_MS);
    this.putThrough(namespace, target);
    const displaced = queue.length > MAX_WAITING_PER_ID && latestOfGreediest(queue);
    if (displaced) this.#refuse(displaced, 'queue-full');
    return call;
  }

  /** Gives waiting calls the reservations that can take them now. */
  putThrough(namespace: Namespace, id: NodeId): void {
    const queue = this.#queues.get(lineOf(namespace, id)) ?? [];
    for (let call = queue[0]; call; call = queue[0]) {
      const choice = this.#reservations.choose(namespace, id);
      if (typeof choice !== 'object' || choice.holder.midRequest) return;
      this.withdraw(call);
      this.#bridge(call, choice);
    }
  }

  withdraw(call: Call): void {
    this.#waiting.delete(call);
    const line = lineOf(call.pair.namespace, call.pair.target);
    const queue = this.#queues.get(line);
    if (!queue?.includes(call)) return;
    queue.splice(queue.indexOf(call), 1);
    if (queue.length === 0) this.#queues.delete(line);
  }

  refuseAll(reason: Refusal): void {
    for (const call of this.#waiting.all()) this.#refuse(call, reason);
  }

  #refuse(call: Call, reason: Refusal): void {
    this.withdraw(call);
    call.caller.refuseCall(reason);
  }

  #bridge({ caller, pair }: Call, reservation: Reservation): void {
    const { holder, proof } = reservation;
    const genuine = this.#reservations.proofHolds(reservation);
    this.#reservations.end(reservation, 'used');
    if (!genuine) {
      holder.close();
      caller.refuseCall('bad-proof');
      return;
    }
    holder.send(encodeMessage('incoming', { ...pair, proof: hexBytes(proof) }));
    this.#circuits.open(pair, caller.bridge(), holder.bridge(), reservation);
  }
}

/** Among addresses that tie for the most places, the latest call of all goes. */
function latestOfGreediest(queue: readonly Call[]): Call | undefined {
  const places = new Map<Address, number>();
  for (const { caller } of queue) places.set(caller.address, (places.get(caller.address) ?? 0) + 1);
  const most = Math.max(...places.values());
  return queue.findLast(({ caller }) => places.get(caller.address) === most);
}

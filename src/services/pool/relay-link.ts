import { randomUUID } from 'node:crypto';
import type { Call, ReservationInfo, ReservationSource } from '../../relay/interfaces.js';
import type { Relay } from '../../relay/relay.js';
import type { Pair } from '../../wire/message-types.js';
import type { Bus } from './bus.js';
import { CallOrder } from './call-order.js';
import { infoOf, type WaitingCall } from './messages.js';

/** A call can arrive just before the update that lists its reservation. */
const LOOKUP_DELAY_MS = 200;

/** Plugs into the relay, and tells the other members of its reservations, calls and punches. */
export class RelayLink implements ReservationSource {
  readonly callOrder: CallOrder;
  readonly #bus: Bus;
  readonly #hasOthers: () => boolean;
  /** The calls waiting here that the other members have been told of. */
  readonly #announced = new Map<Call, WaitingCall>();

  constructor(relay: Relay, bus: Bus, hasOthers: () => boolean) {
    this.callOrder = new CallOrder(relay);
    this.#bus = bus;
    this.#hasOthers = hasOthers;
    relay.source = this;
    relay.on('reserved', (granted) => bus.broadcast({ type: 'offered', ...infoOf(granted) }));
    relay.on('released', (ended, free) =>
      bus.broadcast({ type: 'withdrawn', free, ...infoOf(ended) }),
    );
    relay.on('callQueued', (call) => this.#announce(call));
    relay.on('callEnded', (call, isBridged) => this.#retract(call, isBridged));
  }

  get lookupDelayMs(): number {
    return this.#hasOthers() ? LOOKUP_DELAY_MS : 0;
  }

  defers(queue: readonly Call[], reservation: ReservationInfo): boolean {
    return this.callOrder.defers(queue, reservation);
  }

  broadcastPunch({ namespace, source, target }: Pair, goSignalMs: number, bytes?: Buffer): boolean {
    if (!this.#hasOthers()) return false;
    const frame = bytes?.toString('base64');
    this.#bus.broadcast({ type: 'punched', namespace, source, target, goSignalMs, frame });
    return true;
  }

  #announce(call: Call): void {
    if (!this.#hasOthers() || this.#announced.has(call)) return;
    const waiting = {
      namespace: call.pair.namespace,
      target: call.pair.target,
      name: randomUUID(),
      share: call.share,
    };
    this.#announced.set(call, waiting);
    this.#bus.broadcast({ type: 'waiting', isWaiting: true, ...waiting });
  }

  #retract(call: Call, isBridged: boolean): void {
    const waiting = this.#announced.get(call);
    this.#announced.delete(call);
    if (waiting) this.#bus.broadcast({ type: 'waiting', isWaiting: false, isBridged, ...waiting });
  }
}

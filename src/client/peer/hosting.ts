// Keeps a listening peer reserved at the best relay that will have it.
import { every, systemClock, type Timer } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import type { PeerContext } from './context.js';
import {
  Listener,
  reserve,
  type ListenerOwner,
  type Reservation,
  type ReservedConnection,
} from './listener.js';

/** Callers ask their first relay first, and Java callers ask no other. So a host returns to it when it is back. */
const RETURN_MS = 15_000;

export interface Grant {
  readonly reservation: Reservation;
  readonly relay: string;
  readonly hasMoved: boolean;
  /** The last reservation was lost, so the relay may have lost the record too. */
  readonly wasInterrupted: boolean;
  /** The relay that held the last one is draining. */
  readonly followsDrain: boolean;
}

export interface HostingOwner extends Pick<
  ListenerOwner,
  'circuit' | 'punch' | 'drain' | 'unreachable'
> {
  granted(grant: Grant): void;
}

export class Hosting {
  readonly #context: PeerContext;
  readonly #owner: HostingOwner;
  readonly #listener: Listener;
  #returns: Timer | undefined;
  /** A reservation at a preferred relay, which the listener takes over next. */
  #better: ReservedConnection | undefined;
  #isReturning = false;
  #isDraining = false;
  #isStopped = false;

  constructor(context: PeerContext, owner: HostingOwner) {
    this.#context = context;
    this.#owner = owner;
    // The application's event listeners run inside these, and one that throws must not end the listening.
    const guarded =
      <A extends unknown[]>(handler: (...args: A) => void) =>
      (...args: A): void => {
        try {
          handler(...args);
        } catch (error) {
          context.warn(error);
        }
      };
    this.#listener = new Listener({
      reserve: async (wasInterrupted) => {
        let held = await this.#reserve();
        // A preferred relay may have answered meanwhile.
        if (this.#better) {
          held.connection.socket.destroy();
          held = await this.#reserve();
        }
        guarded(() => this.#settle(held, wasInterrupted))();
        return held;
      },
      unreachable: guarded(owner.unreachable),
      circuit: guarded(owner.circuit),
      punch: guarded(owner.punch),
      drain: guarded((drain) => {
        this.#isDraining = true;
        context.relays.leave(drain.replacements);
        owner.drain(drain);
      }),
      warn: context.warn,
    });
  }

  async start(): Promise<Reservation> {
    const reservation = await this.#listener.start();
    if (!this.#isStopped) this.#returns = every(systemClock, RETURN_MS, () => void this.#return());
    return reservation;
  }

  stop(): void {
    this.#isStopped = true;
    this.#returns?.cancel();
    this.#listener.stop();
    this.#better?.connection.socket.destroy();
  }

  #reserve(order?: string[]): Promise<ReservedConnection> {
    const { relays, dialOptions, namespace, identity } = this.#context;
    const better = this.#better;
    this.#better = undefined;
    return better
      ? Promise.resolve(better)
      : relays.first((relay) => reserve(relay, dialOptions, namespace, identity.id), order);
  }

  #settle({ relay, reservation }: ReservedConnection, wasInterrupted: boolean): void {
    const { relays } = this.#context;
    if (this.#isStopped) return;
    const hasMoved = relay !== (relays.home ?? relay);
    const followsDrain = this.#isDraining;
    this.#isDraining = false;
    relays.settleOn(relay);
    this.#owner.granted({ reservation, relay, hasMoved, wasInterrupted, followsDrain });
  }

  async #return(): Promise<void> {
    const { preferred } = this.#context.relays;
    if (preferred.length === 0 || this.#isReturning || this.#better) return;
    this.#isReturning = true;
    await this.#reserve(preferred).then((better) => {
      this.#better = better;
      if (this.#isStopped) this.stop();
      else this.#listener.release();
    }, ignore);
    this.#isReturning = false;
  }
}

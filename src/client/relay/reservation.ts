import { backoffMs } from '../../util/backoff.js';
import { every, pause, type Timer } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import type { NodeId } from '../../wire/ids.js';
import type { Bodies } from '../../wire/message-types.js';
import type { Candidate } from '../../wire/records.js';
import type { PeerContext } from '../context.js';
import { ProtocolError } from '../errors.js';
import type { RelayConnection } from './connection.js';
import { verifiedDrain, type Drain } from './drain.js';
import { reserve, type Reservation, type Reserved } from './reserve.js';

const RETRY = { firstMs: 250, longestMs: 8000, jitter: 0.25 };
/** A reservation is kept for at least this long, in case the local clock is ahead of the relay's. */
const SHORTEST_HOLD_MS = 30_000;
/** How often a host tries to return to a preferred relay. Java callers ask only their first relay. */
const RETURN_MS = 15_000;

export interface PunchSignal {
  readonly source: NodeId;
  readonly candidates: readonly Candidate[];
  /** When both peers should dial, in Unix milliseconds by the relay's clock. */
  readonly goSignalMs: number;
}

export interface Grant extends Reserved {
  readonly hasMoved: boolean;
  /** The last reservation was lost, so the relay may have lost the record too. */
  readonly wasInterrupted: boolean;
  /** The relay that held the last one is draining. */
  readonly followsDrain: boolean;
}

export interface ReservationOwner {
  granted(grant: Grant): void;
  /** No relay grants a reservation just now. */
  unreachable(): void;
  circuit(source: NodeId, held: Reserved): void;
  punch(signal: PunchSignal): void;
  drain(drain: Drain): void;
}

/** Keeps a listening peer reserved at the best relay that will have it, and reserves again after each call or loss. */
export class ReservationKeeper {
  readonly #context: PeerContext;
  readonly #owner: ReservationOwner;
  readonly #stopping = new AbortController();
  /** The connection that waits for a call. */
  #connection: RelayConnection | undefined;
  #returns: Timer | undefined;
  /** A reservation at a preferred relay, which is used next. */
  #better: Reserved | undefined;
  #isReturning = false;
  #isDraining = false;

  constructor(context: PeerContext, owner: ReservationOwner) {
    this.#context = context;
    this.#owner = owner;
  }

  /** Rejects if the first reservation cannot be had. Later failures are retried. */
  async start(): Promise<Reservation> {
    const held = await this.#reserve(false);
    void this.#run(held);
    if (!this.#isStopped())
      this.#returns = every(this.#context.clock, RETURN_MS, () => void this.#return());
    return held.reservation;
  }

  stop(): void {
    this.#stopping.abort();
    this.#returns?.cancel();
    this.#connection?.close();
    this.#better?.connection.close();
  }

  /** Gives up the present reservation, so that a new one is made. */
  renew(): void {
    this.#connection?.close();
  }

  #isStopped(): boolean {
    return this.#stopping.signal.aborted;
  }

  /** The application's event listeners run inside the owner, and one that throws must not end the listening. */
  #tell(call: (owner: ReservationOwner) => void): void {
    try {
      call(this.#owner);
    } catch (error) {
      this.#context.warn(error);
    }
  }

  async #run(first: Reserved): Promise<void> {
    const { clock } = this.#context;
    for (let held: Reserved | undefined = first; held;) {
      const sinceMs = clock.monotonicMs();
      const ending = await this.#waitForCall(held);
      // A service that grants and hangs up at once must not be asked in a tight loop.
      const restMs = ending === 'lost' ? sinceMs + RETRY.firstMs - clock.monotonicMs() : 0;
      if (restMs > 0) await pause(clock, restMs, this.#stopping.signal);
      const draining: RelayConnection | undefined =
        ending === 'drained' ? held.connection : undefined;
      held = await this.#reserveAgain(ending !== 'used', draining?.next().catch(ignore));
      draining?.close();
    }
  }

  /** `exit` resolves when a draining relay closes. It may be back at once, so the back-off starts anew. */
  async #reserveAgain(
    wasInterrupted: boolean,
    exit?: Promise<unknown>,
  ): Promise<Reserved | undefined> {
    const { clock, warn } = this.#context;
    for (let failures = 0; !this.#isStopped(); wasInterrupted = true) {
      try {
        return await this.#reserve(wasInterrupted);
      } catch (error) {
        this.#tell((owner) => owner.unreachable());
        warn(error);
      }
      const paused = pause(clock, backoffMs(RETRY, ++failures), this.#stopping.signal).then(
        () => false,
      );
      const hasExited = await Promise.race([paused, exit?.then(() => true) ?? paused]);
      if (hasExited) [exit, failures] = [undefined, 0];
    }
    return undefined;
  }

  async #reserve(wasInterrupted: boolean): Promise<Reserved> {
    const { relays } = this.#context;
    const fresh = this.#better ?? (await relays.first((relay) => reserve(this.#context, relay)));
    // A preferred relay may have answered meanwhile.
    const held = this.#better ?? fresh;
    if (held !== fresh) fresh.connection.close();
    this.#better = undefined;
    if (this.#isStopped()) return held;
    const hasMoved = held.relay !== (relays.home ?? held.relay);
    const grant = { ...held, hasMoved, wasInterrupted, followsDrain: this.#isDraining };
    this.#isDraining = false;
    relays.settleOn(held.relay);
    this.#tell((owner) => owner.granted(grant));
    return held;
  }

  /** Closing the present connection makes the loop take the better reservation. */
  async #return(): Promise<void> {
    const { relays } = this.#context;
    if (relays.preferred.length === 0 || this.#isReturning || this.#better) return;
    this.#isReturning = true;
    this.#better = await relays
      .first((relay) => reserve(this.#context, relay), relays.preferred)
      .catch(() => undefined);
    this.#isReturning = false;
    if (this.#isStopped()) this.stop();
    else if (this.#better) this.#connection?.close();
  }

  async #waitForCall(held: Reserved): Promise<'used' | 'drained' | 'lost'> {
    const { clock, warn } = this.#context;
    const { connection, reservation } = held;
    this.#connection = connection;
    if (this.#isStopped()) connection.close();
    // This service closes the connection at expiry; the Rust daemon leaves it open and useless.
    const holdMs = Math.max(reservation.expiresAtMs - clock.wallMs(), SHORTEST_HOLD_MS) + 500;
    const watchdog = clock.after(holdMs, () => connection.close());
    const next = (): ReturnType<RelayConnection['next']> => connection.next().catch(warn);
    try {
      for (let message = await next(); message; message = await next()) {
        const { type, body } = message;
        if (type === 'incoming') {
          this.#connection = undefined;
          this.#tell((owner) => owner.circuit(body.source, held));
          return 'used';
        }
        if (type === 'punch') {
          const { source, candidates, goSignalMs } = body;
          this.#tell((owner) => owner.punch({ source, candidates, goSignalMs }));
        }
        if (type === 'drainNotice' && this.#handleDrain(body, connection.conn.remote.host))
          return 'drained';
      }
      connection.close();
      return 'lost';
    } finally {
      watchdog.cancel();
    }
  }

  #handleDrain(notice: Bodies['drainNotice'], relayIp: string): boolean {
    const { clock, relays, policy, warn } = this.#context;
    const drain = verifiedDrain(notice, clock.wallMs());
    if (!drain) {
      warn(new ProtocolError('a drain notice that does not verify was ignored'));
      return false;
    }
    this.#isDraining = true;
    policy.drainedBy = { party: relayIp, use: 'relay', relayIp };
    relays.leave(drain.replacements);
    this.#tell((owner) => owner.drain(drain));
    return true;
  }
}

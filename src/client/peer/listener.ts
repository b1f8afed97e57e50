import type { Socket } from 'node:net';
import { pause, systemClock } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import { formatEndpoint } from '../../net/endpoint.js';
import type { Namespace, NodeId } from '../../wire/ids.js';
import type { Bodies, Terms } from '../../wire/message-types.js';
import { verifiedDrain, type Drain } from './drain.js';
import { ProtocolError, RefusedError } from '../errors.js';
import { RelayConnection, type DialOptions } from './relay-connection.js';

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 8000;
/** A clock that runs ahead of the service's must not make reservations look spent at once. */
const SHORTEST_HOLD_MS = 30_000;

export interface Reservation extends Terms {
  /** Where callers reach the relay that holds it. */
  readonly route: string;
  /** The `ip:port` at which this peer reached that relay. */
  readonly address: string;
}

export interface ReservedConnection {
  /** The relay, as it was dialled. */
  readonly relay: string;
  readonly connection: RelayConnection;
  readonly reservation: Reservation;
}

export async function reserve(
  relay: string,
  options: DialOptions,
  namespace: Namespace,
  peer: NodeId,
): Promise<ReservedConnection> {
  const connection = await RelayConnection.open(relay, options);
  try {
    const grant = await connection.ask('reserve', { namespace, peer }, 'reservation');
    if (!grant.accepted) throw new RefusedError(grant.reason);
    const { route, expiresAtMs, maxBytes, maxDurationMs } = grant;
    const { remoteAddress = '', remotePort = 0 } = connection.socket;
    const address = formatEndpoint({ host: remoteAddress, port: remotePort });
    return {
      relay,
      connection,
      reservation: { route, address, expiresAtMs, maxBytes, maxDurationMs },
    };
  } catch (error) {
    connection.socket.destroy();
    throw error;
  }
}

/** What a listener needs from its peer. */
export interface ListenerOwner {
  /** `interrupted`: the last reservation was lost, so the service may have lost the record too. */
  reserve(interrupted: boolean): Promise<ReservedConnection>;
  /** No relay grants a reservation just now. */
  readonly unreachable: () => void;
  readonly circuit: (socket: Socket, source: NodeId, held: ReservedConnection) => void;
  readonly punch: (signal: Bodies['punch']) => void;
  drain(drain: Drain): void;
  warn(error: unknown): void;
}

/** Keeps one reservation open: waits on it, and takes another whenever it is used or lost. */
export class Listener {
  readonly #owner: ListenerOwner;
  readonly #stopping = new AbortController();
  #connection: RelayConnection | undefined;

  constructor(owner: ListenerOwner) {
    this.#owner = owner;
  }

  /** Rejects where the first reservation cannot be had; later failures are retried. */
  async start(): Promise<Reservation> {
    const held = await this.#owner.reserve(false);
    void this.#run(held);
    return held.reservation;
  }

  /** Gives up the present reservation, so that the owner is asked for another. */
  release(): void {
    this.#connection?.socket.destroy();
  }

  stop(): void {
    this.#stopping.abort();
    this.#connection?.socket.destroy();
  }

  async #run(first: ReservedConnection): Promise<void> {
    for (let held: ReservedConnection | undefined = first; held;) {
      const sinceMs = performance.now();
      const ending = await this.#waitForCall(held);
      // A service that grants and hangs up at once must not be asked in a tight loop.
      if (ending === 'lost') await this.#pause(sinceMs + FIRST_RETRY_MS - performance.now());
      const draining: RelayConnection | undefined =
        ending === 'drained' ? held.connection : undefined;
      held = await this.#reserveAgain(ending !== 'used', draining?.next().catch(ignore));
      draining?.socket.destroy();
    }
  }

  /** `exit` resolves when a draining relay closes. It may be back at once, so the back-off starts anew. */
  async #reserveAgain(
    interrupted: boolean,
    exit?: Promise<unknown>,
  ): Promise<ReservedConnection | undefined> {
    for (let delayMs = FIRST_RETRY_MS; !this.#stopping.signal.aborted;) {
      try {
        return await this.#owner.reserve(interrupted);
      } catch (error) {
        this.#owner.unreachable();
        this.#owner.warn(error);
      }
      interrupted = true;
      const paused = this.#pause(delayMs * (1 + Math.random() / 4)).then(() => false);
      const hasExited = await Promise.race([paused, exit?.then(() => true) ?? paused]);
      if (hasExited) exit = undefined;
      delayMs = hasExited ? FIRST_RETRY_MS : Math.min(2 * delayMs, LONGEST_RETRY_MS);
    }
    return undefined;
  }

  async #waitForCall(held: ReservedConnection): Promise<'used' | 'drained' | 'lost'> {
    const { connection, reservation } = held;
    this.#connection = connection;
    if (this.#stopping.signal.aborted) connection.socket.destroy();
    // This service closes the connection at expiry; the Rust daemon leaves it open and useless.
    const holdMs = Math.max(reservation.expiresAtMs - Date.now(), SHORTEST_HOLD_MS) + 500;
    const watchdog = systemClock.after(holdMs, () => connection.socket.destroy());
    const next = (): ReturnType<RelayConnection['next']> =>
      connection.next().catch((error: unknown) => {
        this.#owner.warn(error);
        return undefined;
      });
    try {
      for (let message = await next(); message; message = await next()) {
        if (message.type === 'incoming') {
          this.#connection = undefined;
          this.#owner.circuit(connection.socket, message.body.source, held);
          return 'used';
        }
        if (message.type === 'punch') this.#owner.punch(message.body);
        if (message.type === 'drainNotice' && this.#handleDrain(message.body)) return 'drained';
      }
      connection.socket.destroy();
      return 'lost';
    } finally {
      watchdog.cancel();
    }
  }

  #handleDrain(notice: Bodies['drainNotice']): boolean {
    const drain = verifiedDrain(notice, Date.now());
    if (drain) this.#owner.drain(drain);
    else this.#owner.warn(new ProtocolError('a drain notice that does not verify was ignored'));
    return drain !== undefined;
  }

  async #pause(delayMs: number): Promise<void> {
    if (delayMs > 0) await pause(systemClock, delayMs, this.#stopping.signal);
  }
}

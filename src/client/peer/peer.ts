import { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import { Identity } from '../../wire/identity.js';
import { namespaceOf, parseUuid, type Namespace, type NodeId } from '../../wire/ids.js';
import type { Pair } from '../../wire/message-types.js';
import type { Candidate, PeerRecord } from '../../wire/records.js';
import { MAX_GENESIS_BYTES } from '../../wire/rules.js';
import { Call } from './call.js';
import { HolePuncher, type Mapping, type PunchSignal } from './direct.js';
import { discoverAll } from './discovery.js';
import type { Drain } from './drain.js';
import { RelayConnection, openSocket, type DialOptions } from './relay-connection.js';
import { Listener, reserve, type ReservedConnection, type Reservation } from './listener.js';
import { Registration, type RegisterOptions } from './registration.js';
import { Relays } from './relays.js';

export interface PeerOptions {
  /** As `host:port`, in order of preference. */
  readonly relays: readonly string[];
  /** A UUID. With `genesisHash` it names the world. */
  readonly networkId: string;
  readonly genesisHash: Uint8Array;
  /** Default: a new one. */
  readonly identity?: Identity;
  /** For connecting, and for each answer. Default 5 s. */
  readonly timeoutMs?: number;
  readonly localAddress?: string;
}

export interface Connection {
  readonly stream: Duplex;
  /** False where it is a circuit through the relay. */
  readonly direct: boolean;
}

export interface PeerEvents {
  punch: [signal: PunchSignal];
  drain: [drain: Drain];
  /** The peer's reservation is now at another relay. */
  moved: [relay: string];
  /** `reservation` has appeared, gone, or changed its route or address. */
  reachability: [];
  /** A failure that is being retried, or something unverifiable that was left out. */
  warning: [error: Error];
}

/** One peer in one world. */
export class Peer extends EventEmitter<PeerEvents> {
  readonly identity: Identity;
  readonly #namespace: Namespace;
  readonly #dialOptions: DialOptions;
  readonly #relays: Relays;
  readonly #registration: Registration;
  readonly #puncher = new HolePuncher({
    observe: () => this.#observe(),
    send: (target, candidates) => this.sendPunch(target, candidates),
  });
  #listener: Listener | undefined;
  /** The local address from which the relay is reached. */
  #localAddress: string | undefined;
  #reservation: Reservation | undefined;

  constructor(options: PeerOptions) {
    super();
    const { genesisHash, timeoutMs = 5000, localAddress } = options;
    if (!(genesisHash.length > 0 && genesisHash.length <= MAX_GENESIS_BYTES)) {
      throw new RangeError(`genesisHash must be 1 to ${MAX_GENESIS_BYTES} bytes`);
    }
    checkDuration('timeoutMs', timeoutMs);
    this.identity = options.identity ?? Identity.generate();
    this.#namespace = namespaceOf(uuid(options.networkId), Buffer.from(genesisHash));
    this.#dialOptions = { timeoutMs, localAddress };
    this.#relays = new Relays(options.relays);
    this.#registration = new Registration({
      identity: this.identity,
      namespace: this.#namespace,
      relays: this.#relays,
      dialOptions: this.#dialOptions,
      relayRoute: () => this.#reservation?.route,
      warn: this.#warn,
    });
  }

  get id(): NodeId {
    return this.identity.id;
  }

  /** While listening, the relay that granted the latest reservation, as it is dialled. */
  get relay(): string | undefined {
    return this.#relays.home;
  }

  /** While listening, the latest grant. */
  get reservation(): Reservation | undefined {
    return this.#reservation;
  }

  /** Registers, and keeps the record fresh until `close`. Resolves to the observed address. */
  async register(options: RegisterOptions = {}): Promise<string> {
    if (options.refreshMs !== undefined) checkDuration('refreshMs', options.refreshMs);
    return this.#registration.register({ ...options });
  }

  /** Every live peer of this world whose signature holds, this one included. */
  discover(): Promise<PeerRecord[]> {
    return this.#atAnyRelay((connection) => discoverAll(connection, this.#namespace, this.#warn));
  }

  /**
   * Accepts circuits until `close`. `source` is only the caller's claim of who it is. With `direct`
   * it also accepts punched connections, and so tells its public address to whoever asks.
   */
  async listen(
    onCircuit: (circuit: Duplex, source: NodeId) => void,
    { direct = false }: { readonly direct?: boolean } = {},
  ): Promise<Reservation> {
    if (this.#listener) throw new Error('this peer is already listening');
    this.#listener = new Listener({
      reserve: (interrupted) => this.#relays.first((relay) => this.#reserve(relay, interrupted)),
      unreachable: () => this.#setReservation(undefined),
      circuit: onCircuit,
      punch: ({ source, candidates, goSignalMs }) => {
        const signal = { source, candidates, goSignalMs };
        this.emit('punch', signal);
        this.#puncher.receive(signal, direct).then((socket) => {
          if (socket && this.#listener) onCircuit(socket, source);
          else socket?.destroy();
        }, this.#warn);
      },
      drain: (drain) => {
        this.#relays.leave(drain.replacements);
        this.emit('drain', drain);
      },
      warn: this.#warn,
    });
    try {
      return await this.#listener.start();
    } catch (error) {
      this.#listener = undefined;
      throw error;
    }
  }

  /**
   * Calls a peer through a relay. The stream can be written at once. A service confirms no call,
   * so a refusal arrives as a `RefusedError` on the stream.
   */
  async dial(target: string, options: { readonly relay?: string } = {}): Promise<Duplex> {
    const pair = this.#pairWith(target);
    const call = async (relay: string): Promise<Duplex> =>
      new Call(await openSocket(relay, this.#dialOptions), pair, {
        explainsRefusals: () =>
          RelayConnection.use(relay, this.#dialOptions, (connection) =>
            connection.explainsRefusals(this.#namespace),
          ),
        refused: (reason) => {
          if (reason === 'draining' || reason === 'budget-exhausted') this.#relays.avoid(relay);
        },
      });
    return options.relay === undefined ? this.#relays.first(call) : call(options.relay);
  }

  /** Punches a direct connection where both NATs allow it, and otherwise dials. */
  async connect(target: string): Promise<Connection> {
    const socket = await this.#puncher.offer(uuid(target) as NodeId).catch(this.#warn);
    return socket
      ? { stream: socket, direct: true }
      : { stream: await this.dial(target), direct: false };
  }

  /** Offers addresses to a listening peer, which gets them in a `punch` event. */
  async sendPunch(target: string, candidates: readonly Candidate[]): Promise<void> {
    const signal = { ...this.#pairWith(target), candidates, goSignalMs: 0 };
    // The reserved connection is not used for this, because it may become a circuit at any moment.
    await this.#atAnyRelay((connection) => connection.tell('punch', signal));
  }

  /** Stops listening and withdraws the record. Open circuits are the application's to close. */
  async close(): Promise<void> {
    this.#listener?.stop();
    this.#listener = this.#relays.home = undefined;
    this.#setReservation(undefined);
    await this.#registration.withdraw();
  }

  #pairWith(target: string): Pair {
    return { namespace: this.#namespace, source: this.id, target: uuid(target) as NodeId };
  }

  #atAnyRelay<T>(work: (connection: RelayConnection) => Promise<T>): Promise<T> {
    return this.#relays.first((relay) => RelayConnection.use(relay, this.#dialOptions, work));
  }

  async #reserve(relay: string, interrupted: boolean): Promise<ReservedConnection> {
    const held = await reserve(relay, this.#dialOptions, this.#namespace, this.id);
    if (!this.#listener) return held;
    const moved = relay !== (this.#relays.home ?? relay);
    const isNewRoute = held.reservation.route !== this.#reservation?.route;
    this.#localAddress = held.connection.socket.localAddress;
    this.#relays.settleOn(relay);
    this.#setReservation(held.reservation);
    if (moved || isNewRoute || interrupted) this.#registration.refresh();
    if (moved) this.emit('moved', relay);
    return held;
  }

  #setReservation(reservation: Reservation | undefined): void {
    const last = this.#reservation;
    const isChange = reservation?.address !== last?.address || reservation?.route !== last?.route;
    this.#reservation = reservation;
    if (isChange) this.emit('reachability');
  }

  async #observe(): Promise<Mapping> {
    if (!this.relay) throw new Error('a direct connection needs a listening peer');
    // Binding by hand sets SO_REUSEADDR, which lets a second socket dial from the same port.
    const connection = await RelayConnection.open(this.relay, {
      ...this.#dialOptions,
      localAddress: this.#localAddress,
    });
    try {
      return { connection, observed: await this.#registration.observe(connection) };
    } catch (error) {
      connection.socket.destroy();
      throw error;
    }
  }

  readonly #warn = (error: unknown): undefined => {
    this.emit('warning', error instanceof Error ? error : new Error(String(error)));
  };
}

function uuid(text: string): string {
  const digits = parseUuid(text);
  if (!digits) throw new TypeError(`${JSON.stringify(text)} is not a UUID`);
  return digits;
}

function checkDuration(name: string, ms: number): void {
  if (!(ms >= 1 && ms < 2 ** 31)) throw new RangeError(`${name} must be from 1 to 2^31 - 1`);
}

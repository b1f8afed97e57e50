import { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import { Identity } from '../wire/identity.js';
import { namespaceOf, parseUuid, type Namespace, type NodeId } from '../wire/ids.js';
import type { Pair } from '../wire/message-types.js';
import type { Candidate, PeerRecord } from '../wire/records.js';
import { MAX_GENESIS_BYTES } from '../wire/rules.js';
import { Call } from './call.js';
import { discoverAll } from './discovery.js';
import type { Drain } from './drain.js';
import { RefusedError } from './errors.js';
import { Link, openSocket, type LinkOptions } from './link.js';
import { Listener, type Held, type Reservation } from './listener.js';
import { DEFAULT_REFRESH_MS, Registrar, type RegisterOptions } from './registration.js';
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

export interface PunchSignal {
  readonly source: NodeId;
  readonly candidates: readonly Candidate[];
  /** When both peers should dial, in Unix milliseconds by the relay's clock. */
  readonly goSignalMs: number;
}

export interface PeerEvents {
  punch: [signal: PunchSignal];
  drain: [drain: Drain];
  /** The peer now uses another relay. */
  moved: [relay: string];
  /** A failure that is being retried, or something unverifiable that was left out. */
  warning: [error: Error];
}

const REFRESH_RETRY_MS = 5000;

/** One peer in one world. */
export class Peer extends EventEmitter<PeerEvents> {
  readonly identity: Identity;
  readonly #namespace: Namespace;
  readonly #linkOptions: LinkOptions;
  readonly #relays: Relays;
  readonly #registrar: Registrar;
  #registration: RegisterOptions | undefined;
  #refreshTimer: NodeJS.Timeout | undefined;
  #listener: Listener | undefined;
  #reservation: Reservation | undefined;

  constructor(options: PeerOptions) {
    super();
    const { genesisHash, timeoutMs = 5000, localAddress } = options;
    if (!(genesisHash.length > 0 && genesisHash.length <= MAX_GENESIS_BYTES)) {
      throw new RangeError(`genesisHash must be 1 to ${MAX_GENESIS_BYTES} bytes`);
    }
    this.identity = options.identity ?? Identity.generate();
    this.#namespace = namespaceOf(uuid(options.networkId), Buffer.from(genesisHash));
    this.#linkOptions = { timeoutMs, localAddress };
    this.#relays = new Relays(options.relays);
    this.#registrar = new Registrar(this.identity, this.#namespace);
  }

  get id(): NodeId {
    return this.identity.id;
  }

  /** The relay in use, as it is dialled. */
  get relay(): string {
    return this.#relays.current;
  }

  /** The latest grant, while listening. */
  get reservation(): Reservation | undefined {
    return this.#reservation;
  }

  /** Registers, and keeps the record fresh until `close`. Resolves to the observed address. */
  async register(options: RegisterOptions = {}): Promise<string> {
    const registration = (this.#registration = { ...options });
    try {
      const observed = await this.#announce('register', registration);
      this.#refreshIn(registration.refreshMs ?? DEFAULT_REFRESH_MS);
      return observed;
    } catch (error) {
      if (this.#registration === registration) this.#registration = undefined;
      throw error;
    }
  }

  /** Every live peer of this world whose signature holds, this one included. */
  discover(): Promise<PeerRecord[]> {
    return this.#atAnyRelay((link) => discoverAll(link, this.#namespace, this.#warn));
  }

  /** Accepts circuits until `close`. `source` is only the caller's claim of who it is. */
  async listen(onCircuit: (circuit: Duplex, source: NodeId) => void): Promise<Reservation> {
    if (this.#listener) throw new Error('this peer is already listening');
    this.#listener = new Listener({
      reserve: (interrupted) => this.#relays.first((relay) => this.#reserve(relay, interrupted)),
      circuit: onCircuit,
      punch: ({ source, candidates, goSignalMs }) => {
        this.emit('punch', { source, candidates, goSignalMs });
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
      new Call(await openSocket(relay, this.#linkOptions), pair);
    return options.relay === undefined ? this.#relays.first(call) : call(options.relay);
  }

  /** Offers addresses to a listening peer, which gets them in a `punch` event. */
  async sendPunch(target: string, candidates: readonly Candidate[]): Promise<void> {
    const signal = { ...this.#pairWith(target), candidates, goSignalMs: 0 };
    // Never on the reserved connection: that may become a circuit at any moment.
    await this.#atAnyRelay((link) => link.tell('punch', signal));
  }

  /** Stops listening and withdraws the record. Open circuits are the application's to close. */
  async close(): Promise<void> {
    const registration = this.#registration;
    clearTimeout(this.#refreshTimer);
    this.#listener?.stop();
    this.#listener = this.#registration = this.#reservation = undefined;
    if (!registration) return;
    await Link.use(this.relay, this.#linkOptions, (link) =>
      this.#registrar.send(link, 'unregister', registration),
    ).catch(this.#warn);
  }

  #pairWith(target: string): Pair {
    return { namespace: this.#namespace, source: this.id, target: uuid(target) as NodeId };
  }

  #atAnyRelay<T>(work: (link: Link) => Promise<T>): Promise<T> {
    return this.#relays.first(async (relay) => {
      const result = await Link.use(relay, this.#linkOptions, work);
      // A listening peer lives where its reservation is.
      if (!this.#listener && this.#relays.settleOn(relay)) this.emit('moved', relay);
      return result;
    });
  }

  async #reserve(relay: string, interrupted: boolean): Promise<Held> {
    const link = await Link.open(relay, this.#linkOptions);
    const request = { namespace: this.#namespace, peer: this.id };
    const grant = await link.ask('reserve', request, 'reservation').catch((error: unknown) => {
      link.socket.destroy();
      throw error;
    });
    if (!grant.accepted) {
      link.socket.destroy();
      throw new RefusedError(grant.reason);
    }
    const { route, expiresAtMs, maxBytes, maxDurationMs } = grant;
    const isNewRoute = route !== this.#reservation?.route;
    const reservation = { route, expiresAtMs, maxBytes, maxDurationMs };
    if (this.#listener) this.#reservation = reservation;
    const moved = this.#relays.settleOn(relay);
    if (moved || isNewRoute || interrupted) this.#refreshIn(0);
    if (moved) this.emit('moved', relay);
    return { link, reservation };
  }

  #announce(event: PeerRecord['event'], registration: RegisterOptions): Promise<string> {
    const candidates = [...(registration.candidates ?? [])];
    const address = this.#reservation?.route;
    if (address) candidates.push({ kind: 'relay', address, priority: 1 });
    return this.#atAnyRelay(async (link) => {
      // Signed after a departure, this record would undo it.
      if (!this.#registration) throw new Error('this peer was closed');
      return this.#registrar.send(link, event, { ...registration, candidates });
    });
  }

  #refreshIn(delayMs: number): void {
    const registration = this.#registration;
    if (!registration) return;
    const { refreshMs = DEFAULT_REFRESH_MS } = registration;
    clearTimeout(this.#refreshTimer);
    this.#refreshTimer = setTimeout(() => {
      this.#refreshIn(refreshMs);
      this.#announce('refresh', registration).catch((error: unknown) => {
        if (this.#registration) this.#warn(error);
        this.#refreshIn(Math.min(refreshMs, REFRESH_RETRY_MS));
      });
    }, delayMs);
  }

  readonly #warn = (error: unknown): void => {
    this.emit('warning', error instanceof Error ? error : new Error(String(error)));
  };
}

function uuid(text: string): string {
  const digits = parseUuid(text);
  if (!digits) throw new TypeError(`${JSON.stringify(text)} is not a UUID`);
  return digits;
}

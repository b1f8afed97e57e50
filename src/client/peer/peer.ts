import { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import { plainEndpoint, parseEndpoint } from '../../net/endpoint.js';
import { Identity } from '../../wire/identity.js';
import { namespaceOf, parseUuid, type NodeId } from '../../wire/ids.js';
import type { Candidate, PeerRecord } from '../../wire/records.js';
import { MAX_GENESIS_BYTES } from '../../wire/rules.js';
import type { Channel } from '../channel/channel.js';
import { Encryption } from '../stream/encryption.js';
import { MAX_ROUTES, MAX_TOKEN_BYTES } from '../stream/messages.js';
import type { Stream } from '../stream/stream.js';
import { bestDirectAddress } from './addresses.js';
import { Answering, handOver } from './answering.js';
import { Calling, type Target } from './calling.js';
import type { PeerContext } from './context.js';
import { Hosting, type Grant } from './hosting.js';
import type { Reservation } from './listener.js';
import { observe } from './observe.js';
import type {
  ChannelOptions,
  Connection,
  DialOptions,
  ListenOptions,
  PeerEvents,
  PeerOptions,
  Raw,
  Whom,
} from './options.js';
import { HolePuncher } from './raw-punch.js';
import { Records } from './records.js';
import { Registration, type RegisterOptions } from './registration.js';
import { RelayConnection } from './relay-connection.js';
import { Relays } from './relays.js';

type Handler<T> = (connection: T, source: NodeId) => unknown;

/** One peer in one world. */
export class Peer extends EventEmitter<PeerEvents> {
  readonly identity: Identity;
  readonly #context: PeerContext;
  readonly #registration: Registration;
  readonly #calling: Calling;
  readonly #puncher = new HolePuncher({
    observe: async () => {
      if (!this.relay) throw new Error('a raw direct connection needs a listening peer');
      return observe(this.#context, this.relay);
    },
    send: (target, candidates) => this.sendPunch(target, candidates),
  });
  #hosting: Hosting | undefined;
  #answering: Answering | undefined;
  #reservation: Reservation | undefined;
  /** The best direct candidate that was registered. */
  #ownRoute = '';

  constructor(options: PeerOptions) {
    super();
    const { genesisHash, timeoutMs = 5000, localAddress } = options;
    if (!(genesisHash.length > 0 && genesisHash.length <= MAX_GENESIS_BYTES)) {
      throw new RangeError(`genesisHash must be 1 to ${MAX_GENESIS_BYTES} bytes`);
    }
    checkDuration('timeoutMs', timeoutMs);
    if (options.identity instanceof Uint8Array)
      throw new TypeError('identity must come from Identity.fromBytes');
    const identity = (this.identity = options.identity ?? Identity.generate());
    const namespace = namespaceOf(uuid(options.networkId), Buffer.from(genesisHash));
    const dialOptions = { timeoutMs, localAddress };
    const relays = new Relays(options.relays);
    const warn = (error: unknown): undefined => {
      this.emit('warning', error instanceof Error ? error : new Error(String(error)));
    };
    let encryption: Encryption | undefined;
    this.#context = {
      identity,
      namespace,
      dialOptions,
      relays,
      warn,
      records: new Records(namespace, relays, dialOptions, warn),
      encryption: () => (encryption ??= new Encryption(identity)),
    };
    this.#registration = new Registration({
      ...this.#context,
      relayRoute: () => this.#reservation?.route,
    });
    this.#calling = new Calling(this.#context);
  }

  get id(): NodeId {
    return this.identity.id;
  }

  /** While listening, the relay that granted the latest reservation, as it is dialled. */
  get relay(): string | undefined {
    return this.#context.relays.home;
  }

  /** While listening, the latest grant. */
  get reservation(): Reservation | undefined {
    return this.#reservation;
  }

  /** While listening with `direct`, the TCP port. */
  get port(): number | undefined {
    return this.#answering?.port;
  }

  /** Registers, and keeps the record fresh until `close`. Resolves to the observed address. */
  async register(options: RegisterOptions = {}): Promise<string> {
    if (options.refreshMs !== undefined) checkDuration('refreshMs', options.refreshMs);
    const observed = await this.#registration.register({ ...options });
    this.#ownRoute = bestDirectAddress(options.candidates) ?? '';
    return observed;
  }

  /** Every live peer of this world whose signature holds, this one included, at any of the relays. */
  discover(): Promise<PeerRecord[]> {
    return this.#context.records.discover();
  }

  /** Accepts streams until `close`. `source` is proved, except on a raw circuit. */
  listen(onCircuit: Handler<Duplex>, options: ListenOptions & Raw): Promise<Reservation>;
  listen(onStream: Handler<Stream>, options?: ListenOptions): Promise<Reservation>;
  async listen(
    handler: Handler<Stream> | Handler<Duplex>,
    options: ListenOptions = {},
  ): Promise<Reservation> {
    if (this.#hosting) throw new Error('this peer is already listening');
    if (options.raw && (options.accept ?? options.onChannel))
      throw new TypeError('a raw listener takes neither accept nor onChannel');
    const context = this.#context;
    const onRaw = (socket: Duplex, source: NodeId): void =>
      handOver(context, handler as Handler<Duplex>, socket, source);
    const answering = options.raw
      ? undefined
      : new Answering(context, options, {
          onStream: handler,
          relays: () => this.#reachableAt(),
          ownRoute: () => this.#ownRoute,
        });
    const hosting = new Hosting(context, {
      granted: (grant) => this.#granted(grant),
      unreachable: () => this.#setReservation(undefined),
      circuit: (socket, source, { relay, reservation }) => {
        if (answering)
          answering.accept(socket, { ...reservation, direct: false, route: relay }, source);
        else onRaw(socket, source);
      },
      punch: ({ source, candidates, goSignalMs }) => {
        const signal = { source, candidates, goSignalMs };
        this.#puncher.receive(signal, !answering && options.direct === true).then((socket) => {
          if (socket && this.#hosting === hosting) onRaw(socket, source);
          else socket?.destroy();
        }, context.warn);
        this.emit('punch', signal);
      },
      drain: (drain) => this.emit('drain', drain),
    });
    this.#hosting = hosting;
    this.#answering = answering;
    try {
      await answering?.start();
      return await hosting.start();
    } catch (error) {
      if (this.#hosting === hosting) this.#stopListening();
      throw error;
    }
  }

  /**
   * Opens a stream through a relay, and resolves once the other end has proved its key. A raw circuit
   * resolves at once, and a refusal then arrives as a `RefusedError` on it.
   */
  dial(whom: Whom, options: DialOptions & Raw): Promise<Duplex>;
  dial(whom: Whom, options?: DialOptions): Promise<Stream>;
  async dial(whom: Whom, options: DialOptions = {}): Promise<Duplex> {
    const target = targetOf(whom, options);
    return options.raw
      ? this.#calling.raw(target.id, options.relay)
      : this.#calling.stream(target, { ...options, direct: false });
  }

  /** Like `dial`, but the stream moves to a direct path when one opens. A raw one tries that first. */
  connect(whom: Whom, options: DialOptions & Raw): Promise<Connection<Duplex>>;
  connect(whom: Whom, options?: DialOptions): Promise<Connection>;
  async connect(whom: Whom, options: DialOptions = {}): Promise<Connection<Duplex>> {
    const target = targetOf(whom, options);
    if (options.raw) {
      const socket = await this.#puncher.offer(target.id).catch(this.#context.warn);
      return {
        stream: socket ?? (await this.#calling.raw(target.id, options.relay)),
        direct: socket !== undefined,
      };
    }
    const stream = await this.#calling.stream(target, { ...options, direct: true });
    return {
      stream,
      get direct() {
        return stream.direct;
      },
    };
  }

  /** Opens a channel of messages to a Java peer, which must have discovered this one. */
  async openChannel(whom: Whom, options: ChannelOptions = {}): Promise<Channel> {
    return this.#calling.channel(targetOf(whom), options, this.#ownRoute);
  }

  /** Offers addresses to a listening peer, which gets them in a `punch` event. */
  async sendPunch(target: string, candidates: readonly Candidate[]): Promise<void> {
    const { relays, dialOptions } = this.#context;
    const signal = { ...this.#calling.pairWith(targetOf(target).id), candidates, goSignalMs: 0 };
    // The reserved connection is not used for this, because it may become a circuit at any moment.
    await relays.first((relay) =>
      RelayConnection.use(relay, dialOptions, (connection) => connection.tell('punch', signal)),
    );
  }

  /** Stops listening and withdraws the record. Open streams keep their present paths, and open no others. */
  async close(): Promise<void> {
    this.#calling.stop();
    this.#stopListening();
    await this.#registration.withdraw();
  }

  #stopListening(): void {
    this.#hosting?.stop();
    this.#answering?.stop();
    this.#hosting = this.#answering = this.#context.relays.home = undefined;
    this.#setReservation(undefined);
  }

  #granted({ reservation, relay, hasMoved, wasInterrupted, followsDrain }: Grant): void {
    const isNewRoute = reservation.route !== this.#reservation?.route;
    if (hasMoved || isNewRoute || wasInterrupted) this.#registration.refresh();
    this.#setReservation(reservation);
    if (hasMoved || followsDrain) this.#answering?.streams.announceRelays(followsDrain);
    if (hasMoved) this.emit('moved', relay);
  }

  #reachableAt(): string[] {
    const [home = '', ...others] = this.#context.relays.order;
    const routes = [home, this.#reservation?.route ?? '', ...others].filter((route) =>
      parseEndpoint(route),
    );
    return [...new Set(routes.map(plainEndpoint))].slice(0, MAX_ROUTES);
  }

  #setReservation(reservation: Reservation | undefined): void {
    const last = this.#reservation;
    const isChange = reservation?.address !== last?.address || reservation?.route !== last?.route;
    this.#reservation = reservation;
    if (isChange) this.emit('reachability');
  }
}

function targetOf(whom: Whom, { token, raw }: DialOptions = {}): Target {
  if (token && raw) throw new TypeError('a raw circuit carries no token');
  if (token && token.length > MAX_TOKEN_BYTES)
    throw new RangeError(`a token is ${MAX_TOKEN_BYTES} bytes at most`);
  return typeof whom === 'string'
    ? { id: uuid(whom) as NodeId }
    : { ...whom, id: uuid(whom.id) as NodeId };
}

function uuid(text: string): string {
  const digits = parseUuid(text);
  if (!digits) throw new TypeError(`${JSON.stringify(text)} is not a UUID`);
  return digits;
}

function checkDuration(name: string, ms: number): void {
  if (!(ms >= 1 && ms < 2 ** 31)) throw new RangeError(`${name} must be from 1 to 2^31 - 1`);
}

import { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import { distinctRoutes } from '../net/transport/route.js';
import { sockets } from '../net/transport/sockets.js';
import { systemClock } from '../util/clock.js';
import { Identity } from '../wire/identity.js';
import { namespaceOf, type NodeId } from '../wire/ids.js';
import type { Candidate, PeerRecord } from '../wire/records.js';
import { MAX_GENESIS_BYTES } from '../wire/rules.js';
import { Acceptor, handOver, type AcceptOptions, type Handler } from './acceptor.js';
import { checkDuration, targetOf, uuid } from './arguments.js';
import type { PeerContext } from './context.js';
import { DialPolicy } from './dial-policy.js';
import { StreamError } from './errors.js';
import type { Channel } from './java/channel.js';
import { acceptChannels, openChannel, type ChannelOptions } from './java/channels.js';
import type {
  Connection,
  DialOptions,
  ListenOptions,
  PeerEvents,
  PeerOptions,
  Raw,
  Whom,
} from './options.js';
import { directSearchOf } from './paths/direct-search.js';
import { OutgoingStream } from './paths/outgoing-stream.js';
import { RawConnections } from './raw/connections.js';
import { RelayCalls, sendPunch } from './relay/calls.js';
import { Records, bestDirectAddress, type Target } from './relay/records.js';
import { Registration, type RegisterOptions } from './relay/registration.js';
import { Relays } from './relay/relays.js';
import { ReservationKeeper, type Grant } from './relay/reservation.js';
import type { Reservation } from './relay/reserve.js';
import { Ways } from './relay/ways.js';
import { Encryption } from './stream/encryption.js';
import { MAX_ROUTES } from './stream/messages.js';
import { circuitInfo } from './stream/path.js';
import type { Stream } from './stream/stream.js';

/** One peer in one world. */
export class Peer extends EventEmitter<PeerEvents> {
  readonly identity: Identity;
  readonly #context: PeerContext;
  readonly #registration: Registration;
  readonly #raw: RawConnections;
  readonly #resumeTimeoutMs: number | undefined;
  /** `close` replaces it, so a dial that was still looking for its record can tell. */
  #outgoing = new Set<OutgoingStream>();
  #keeper: ReservationKeeper | undefined;
  #acceptor: Acceptor | undefined;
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
    this.#resumeTimeoutMs = this.#resumeTimeoutOf(options);
    if (options.identity instanceof Uint8Array)
      throw new TypeError('identity must come from Identity.fromBytes');
    const identity = (this.identity = options.identity ?? Identity.generate());
    const namespace = namespaceOf(uuid(options.networkId), Buffer.from(genesisHash));
    const warn = (error: unknown): undefined => {
      this.emit('warning', error instanceof Error ? error : new Error(String(error)));
    };
    const clock = systemClock;
    const policy = new DialPolicy(clock);
    const ways = new Ways(clock, { ...options });
    const network = {
      clock,
      transport: sockets,
      policy,
      ways,
      timeoutMs,
      localAddress,
      namespace,
      warn,
    };
    const relays = new Relays(clock, options.relays);
    for (const relay of relays.configured) policy.trust(relay);
    const records = new Records(network, relays);
    let made: Encryption | undefined;
    const encryption = (): Encryption => (made ??= new Encryption(identity));
    this.#context = { ...network, identity, relays, records, encryption };
    this.#registration = new Registration(this.#context, () => this.#reservation?.route);
    this.#raw = new RawConnections(this.#context);
    // A relay trusts a reservation more if it comes from the record's address, which depends on the way.
    ways.onChange = (relay) => {
      if (relay !== relays.home) return;
      this.#keeper?.renew();
      this.#registration.refresh();
    };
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
    return this.#acceptor?.port;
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
    if (this.#keeper) throw new Error('this peer is already listening');
    if (options.raw && (options.accept ?? options.onChannel))
      throw new TypeError('a raw listener takes neither accept nor onChannel');
    const context = this.#context;
    const onRaw = (socket: Duplex, source: NodeId): void =>
      handOver(context, handler as Handler<Duplex>, socket, source);
    const { onChannel } = options;
    const direct = options.direct === true && this.#mayGoDirect;
    const acceptOptions = { ...options, direct, resumeTimeoutMs: this.#resumeTimeoutOf(options) };
    const acceptor = options.raw
      ? undefined
      : new Acceptor(context, acceptOptions, {
          onStream: handler,
          other: onChannel && acceptChannels(context, onChannel, () => this.#ownRoute),
          relays: () => this.#reachableAt(),
        });
    const keeper = new ReservationKeeper(context, {
      granted: (grant) => this.#granted(grant),
      unreachable: () => this.#setReservation(undefined),
      circuit: (
        claimed,
        { relay, connection: { conn }, reservation: { maxBytes, maxDurationMs } },
      ) => {
        const info = { ...circuitInfo(relay, conn), maxBytes, maxDurationMs };
        if (acceptor) acceptor.accept({ conn, info, claimed });
        else onRaw(conn.stream, claimed);
      },
      punch: (signal) => {
        this.#raw.puncher.receive(signal, !acceptor && direct).then((socket) => {
          if (socket && this.#keeper === keeper) onRaw(socket, signal.source);
          else socket?.destroy();
        }, context.warn);
        this.emit('punch', signal);
      },
      drain: (drain) => this.emit('drain', drain),
    });
    this.#keeper = keeper;
    this.#acceptor = acceptor;
    try {
      await acceptor?.start();
      return await keeper.start();
    } catch (error) {
      if (this.#keeper === keeper) this.#stopListening();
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
      ? this.#raw.dial(target.id, options.relay)
      : this.#openStream(target, options, false);
  }

  /** Like `dial`, but the stream moves to a direct path when one opens. A raw one tries that first. */
  connect(whom: Whom, options: DialOptions & Raw): Promise<Connection<Duplex>>;
  connect(whom: Whom, options?: DialOptions): Promise<Connection>;
  async connect(whom: Whom, options: DialOptions = {}): Promise<Connection<Duplex>> {
    const target = targetOf(whom, options);
    if (options.raw) return this.#raw.connect(target.id, options.relay);
    const stream = await this.#openStream(target, options, this.#mayGoDirect);
    return {
      stream,
      get direct() {
        return stream.direct;
      },
    };
  }

  /** Opens a channel of messages to a Java peer, which must have discovered this one. */
  async openChannel(whom: Whom, options: ChannelOptions = {}): Promise<Channel> {
    return openChannel(this.#context, targetOf(whom), options, this.#ownRoute);
  }

  /** Offers addresses to a listening peer, which gets them in a `punch` event. */
  async sendPunch(target: string, candidates: readonly Candidate[]): Promise<void> {
    await sendPunch(this.#context, targetOf(target).id, candidates);
  }

  /** Stops listening and withdraws the record. Open streams keep their present paths, and open no others. */
  async close(): Promise<void> {
    for (const stream of this.#outgoing) stream.stop();
    this.#outgoing = new Set();
    this.#stopListening();
    await this.#registration.withdraw();
  }

  async #openStream(given: Target, options: DialOptions, direct: boolean): Promise<Stream> {
    const [context, all] = [this.#context, this.#outgoing];
    const resumeTimeoutMs = this.#resumeTimeoutOf(options);
    const target = await context.records.withKey(given);
    if (this.#outgoing !== all) throw new StreamError('no-path');
    const calls = new RelayCalls(context, target, options.relay);
    const outgoing = new OutgoingStream({
      clock: context.clock,
      id: this.id,
      encryption: context.encryption(),
      target,
      token: Buffer.from(options.token ?? []),
      resumeTimeoutMs,
      calls,
      searchDirect: direct ? directSearchOf(context, calls) : undefined,
    });
    all.add(outgoing);
    try {
      return (await outgoing.open()).on('over', () => all.delete(outgoing)).stream;
    } catch (error) {
      all.delete(outgoing);
      throw error;
    }
  }

  get #mayGoDirect(): boolean {
    return this.#context.ways.options.proxy === undefined;
  }

  #resumeTimeoutOf({ resumeTimeoutMs }: AcceptOptions): number | undefined {
    if (resumeTimeoutMs !== undefined) checkDuration('resumeTimeoutMs', resumeTimeoutMs);
    return resumeTimeoutMs ?? this.#resumeTimeoutMs;
  }

  #stopListening(): void {
    this.#keeper?.stop();
    this.#acceptor?.stop();
    this.#keeper = this.#acceptor = this.#context.relays.home = undefined;
    this.#setReservation(undefined);
  }

  #granted({ reservation, relay, hasMoved, wasInterrupted, followsDrain }: Grant): void {
    const isNewRoute = reservation.route !== this.#reservation?.route;
    if (hasMoved || isNewRoute || wasInterrupted) this.#registration.refresh();
    this.#setReservation(reservation);
    if (hasMoved || followsDrain) this.#acceptor?.streams.announceRelays(followsDrain);
    if (hasMoved) this.emit('moved', relay);
  }

  #reachableAt(): string[] {
    const [home = '', ...others] = this.#context.relays.order;
    return distinctRoutes([home, this.#reservation?.route ?? '', ...others]).slice(0, MAX_ROUTES);
  }

  #setReservation(reservation: Reservation | undefined): void {
    const last = this.#reservation;
    const isChange = reservation?.address !== last?.address || reservation?.route !== last?.route;
    this.#reservation = reservation;
    if (isChange) this.emit('reachability');
  }
}

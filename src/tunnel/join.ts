import { once } from 'node:events';
import { Peer } from '../client/index.js';
import { reset, type Resettable } from '../net/transport/tcp.js';
import { every, pause, type Timer } from '../util/clock.js';
import { ignore } from '../util/errors.js';
import { causeOf, isShutOut } from './causes.js';
import type { DatagramFlow, DatagramSocket } from './datagram-flow.js';
import type { Link, TunnelOptions } from './events.js';
import { RESET, TYPE } from './frames.js';
import { worldOf, type Invite } from './invite.js';
import { Links } from './links.js';
import type { Place } from './listen-plan.js';
import { MAX_CONNECTIONS, Multiplexer } from './multiplexer.js';
import { OfferReader, type Offer } from './offer.js';
import { keepTrying } from './retry.js';
import { formatPort, isUdp, portOf, type Port } from './services.js';

const ANSWER_MS = 15_000;
/** A host that closes each stream at once must not be called in a tight loop. */
const RECALL_MS = 250;
/** A connection that comes while the host is away waits this long for it. */
const WAIT_MS = 90_000;

export interface JoinOptions extends TunnelOptions {
  readonly invite: Invite;
}

interface HostLink extends Link {
  readonly offer: Offer;
}

/** A guest's end of a tunnel. It carries local connections to the host, and calls that again whenever it has gone. */
export class Join {
  /** Returns the places that must not be used with an offer, because the host would dial this guest there. */
  loopsIn: (offer: Offer) => readonly Place[] = () => [];
  readonly #options: JoinOptions;
  readonly #peer: Peer;
  readonly #links: Links;
  readonly #stopping = new AbortController();
  readonly #waiting = new Map<Resettable, { readonly port: Port; readonly timeout: Timer }>();
  #link: HostLink | undefined;
  #usable: readonly Port[] = [];

  constructor(options: JoinOptions) {
    const { clock, invite, ways, holdMs } = options;
    this.#options = options;
    this.#peer = new Peer({ ...worldOf(invite), ...ways, resumeTimeoutMs: holdMs });
    this.#links = new Links(clock);
  }

  /** Resolves once the host has said what it shares. */
  async start(): Promise<Offer> {
    const call = (): Promise<HostLink> => this.#call();
    this.#link = await (this.#options.waits ? this.#keepCalling(call) : call());
    this.#usable = this.#link.offer.ports;
    return this.#link.offer;
  }

  /** Call it after `start`. It rejects if the host shuts this guest out, and resolves after `close`. */
  async stayLinked(): Promise<void> {
    const { clock, observer } = this.#options;
    const { signal } = this.#stopping;
    for (let link = this.#link; link; link = this.#link) {
      observer.linked(link);
      void this.#openWaiting();
      await this.#untilClosed(link);
      await pause(clock, RECALL_MS, signal);
      if (signal.aborted) return;
      const last = link.offer;
      const call = (): Promise<HostLink> =>
        this.#call().catch((error: unknown) => {
          throw isShutOut(error) && !last.listsServices
            ? new Error('the host refuses the call')
            : error;
        });
      this.#link = await this.#keepCalling(call);
      this.#compare(last, this.#link.offer);
    }
  }

  /** Carries a local connection to one of the host's TCP ports. */
  carry(socket: Resettable, port: Port): void {
    const timeout = this.#options.clock.after(WAIT_MS, () => this.#giveUp(socket));
    const [oldest = socket] = this.#waiting
      .set(socket.on('error', ignore), { port, timeout })
      .keys();
    // A waiting socket is not read, so its client may have left unnoticed. The oldest most likely has.
    if (this.#waiting.size > MAX_CONNECTIONS) this.#giveUp(oldest);
    else if (this.#waiting.size === 1) void this.#openWaiting();
  }

  /** Returns undefined while the host is away, since a datagram is not worth keeping. */
  openFlow(socket: DatagramSocket, port: Port): DatagramFlow | undefined {
    const link = this.#link;
    const isOpen = link && !link.stream.destroyed && this.#usable.includes(port);
    return isOpen ? link.multiplexer.openFlow(socket, port) : undefined;
  }

  /** Ends the stream, and resolves once the host has passed on all that was sent. */
  async finish(): Promise<void> {
    const stream = this.#link?.stream;
    this.#stopping.abort();
    while (stream && !stream.destroyed && this.#link?.multiplexer.sockets)
      await pause(this.#options.clock, 10);
    if (stream && !stream.destroyed) await once(stream.end(), 'close').catch(ignore);
    // A host of release 1.0.0 confirms nothing, and just leaves.
    if (stream && !stream.readableEnded && this.#link?.offer.listsServices)
      throw stream.errored ?? new Error('the host has left');
  }

  async close(): Promise<void> {
    this.#stopping.abort();
    for (const socket of this.#waiting.keys()) this.#giveUp(socket);
    for (const { stream } of this.#links.all) stream.destroy();
    await this.#peer.close();
  }

  #keepCalling(call: () => Promise<HostLink>): Promise<HostLink> {
    return keepTrying(this.#options, 'the host', this.#stopping.signal, call);
  }

  async #call(): Promise<HostLink> {
    const { clock, invite, direct, observer } = this.#options;
    const { id, publicKey, secret: token } = invite;
    const host = publicKey ? { id, publicKey } : id;
    const stream = direct
      ? (await this.#peer.connect(host, { token })).stream
      : await this.#peer.dial(host, { token });
    const multiplexer = new Multiplexer(clock, stream);
    this.#links.add({ stream, multiplexer });
    multiplexer.on('refused', (port, cause) => {
      const what =
        cause === RESET.serviceDown
          ? 'cannot reach its service on'
          : 'has no room for another connection to';
      observer.notice(`the host ${what} port ${formatPort(port)}`);
    });
    const timeout = clock.after(ANSWER_MS, () =>
      stream.destroy(new Error('the host does not say what it shares')),
    );
    const reader = new OfferReader();
    const offer = await new Promise<Offer>((resolve, reject) => {
      multiplexer.on('frame', (type, frameId, value) => {
        if (type === TYPE.full) stream.destroy(new Error('the host has no room for another guest'));
        const whole = reader.read(type, frameId, value);
        if (!whole) return;
        multiplexer.removeAllListeners('frame');
        resolve(whole);
      });
      stream.once('close', () => reject(stream.errored ?? new Error('the host has left')));
    }).finally(() => timeout.cancel());
    return { stream, multiplexer, offer };
  }

  /** Meanwhile it says why the stream has no path, each time that changes. */
  async #untilClosed({ stream }: Link): Promise<void> {
    const { clock, observer } = this.#options;
    let lastCause = '';
    const checks = every(clock, 1000, () => {
      const cause = stream.route === undefined && stream.pathFault ? causeOf(stream.pathFault) : '';
      if (cause !== '' && cause !== lastCause) observer.notice(`waiting for the host: ${cause}`);
      lastCause = cause;
    });
    if (!stream.destroyed) await once(stream, 'close').catch(ignore);
    checks.cancel();
  }

  #compare(last: Offer, offer: Offer): void {
    const tell = (ports: readonly Port[], text: (list: string) => string): void => {
      if (ports.length > 0) this.#options.observer.notice(text(ports.map(formatPort).join(', ')));
    };
    const without = (ports: readonly Port[], others: readonly Port[]) =>
      ports.filter((port) => !others.includes(port));
    const loops = this.loopsIn(offer);
    this.#usable = without(
      offer.ports,
      loops.map(({ shared }) => shared),
    );
    tell(
      without(offer.ports, last.ports),
      (list) => `the host now also shares ${list}: join again to open any that is new here`,
    );
    tell(without(last.ports, offer.ports), (list) => `the host no longer shares ${list}`);
    tell(
      [...new Set(loops.map(({ port, shared }) => portOf(port, isUdp(shared))))],
      (list) =>
        `the host dials port ${list}, where this join listens, which would be a loop: move it with --listen`,
    );
  }

  #giveUp(socket: Resettable): void {
    this.#waiting.get(socket)?.timeout.cancel();
    this.#waiting.delete(socket);
    reset(socket);
  }

  /** Nothing is sent until the host has answered a ping. If it has restarted, this stream fails, and the next serves them. */
  async #openWaiting(): Promise<void> {
    const link = this.#link;
    if (!link || !(await link.stream.ping())) return;
    for (const [socket, { port, timeout }] of this.#waiting) {
      timeout.cancel();
      if (this.#usable.includes(port)) link.multiplexer.open(socket, port);
      else reset(socket);
    }
    this.#waiting.clear();
  }
}

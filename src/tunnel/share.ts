import { Peer, RefusedError, type Drain, type Stream } from '../client/index.js';
import { every, pause, within } from '../util/clock.js';
import { freeDescriptors } from '../util/files.js';
import { rawKey } from '../wire/signature.js';
import { causeOf } from './causes.js';
import type { Link, TunnelOptions } from './events.js';
import { TYPE, encodeHeader } from './frames.js';
import type { GuestList } from './guest-list.js';
import { inviteOf, type ShareState } from './guests.js';
import { worldOf } from './invite.js';
import { Links } from './links.js';
import { Multiplexer } from './multiplexer.js';
import { encodeOffer } from './offer.js';
import { keepTrying } from './retry.js';
import { ServiceDialler } from './service-dialler.js';
import type { Port, Service } from './services.js';

/** The rest are for handshakes, which may take a quarter, and for attempts to go direct. */
const GUESTS_SHARE_OF_DESCRIPTORS = 0.65;
const REGISTER_AGAIN_MS = 15_000;
const IDLE_CHECK_MS = 250;
/** How long a guest for whom there is no room has to read that. */
const FULL_MS = 2000;

const isDenial = (error: unknown): boolean =>
  error instanceof RefusedError && error.reason === 'denied';

export interface ShareOptions extends TunnelOptions {
  readonly services: readonly Service[];
  readonly state: ShareState;
  readonly guests: GuestList;
}

/** Offers services to whoever holds a current invite. */
export class Share {
  readonly #options: ShareOptions;
  readonly #peer: Peer;
  readonly #dialler: ServiceDialler;
  readonly #links: Links;
  readonly #stopping = new AbortController();
  #addresses = new Map<Port, readonly string[]>();
  /** Why no relay takes calls, or why the record is refused, as it was last told. */
  #trouble = '';

  private constructor(options: ShareOptions, descriptors: number) {
    const { clock, state, ways, holdMs, services, observer } = options;
    this.#options = options;
    const { identity } = state;
    this.#peer = new Peer({
      ...worldOf(inviteOf(state)),
      ...ways,
      identity,
      resumeTimeoutMs: holdMs,
    });
    this.#dialler = new ServiceDialler(services, observer);
    this.#links = new Links(clock, GUESTS_SHARE_OF_DESCRIPTORS * descriptors);
  }

  static async create(options: ShareOptions): Promise<Share> {
    return new Share(options, await freeDescriptors());
  }

  /** Resolves once a relay will take the guests' calls. */
  async start(): Promise<void> {
    const { clock, direct, guests, waits } = this.#options;
    this.#addresses = await this.#dialler.addresses(clock);
    const accept = async (_source: string, token: Buffer): Promise<boolean> => {
      await guests.refresh();
      return guests.withSecret(token) !== undefined;
    };
    const listen = () => this.#peer.listen((stream) => this.#serve(stream), { direct, accept });
    await (waits ? keepTrying(this.#options, 'a relay', this.#stopping.signal, listen) : listen());
    this.#peer.on('reachability', () => this.#reachabilityChanged());
    this.#peer.on('warning', (error) => this.#warn(error));
    this.#peer.on('drain', (drain) => this.#leaveWhenIdle(drain));
    guests.watch(() => this.#shutOutRemoved());
    await this.#register(!waits);
  }

  async close(): Promise<void> {
    this.#stopping.abort();
    this.#options.guests.stop();
    for (const { stream } of this.#links.all) stream.destroy();
    await this.#peer.removeAllListeners().close();
  }

  /** A record stops a stranger from taking calls by reserving under this id. Only a private relay insists on one. */
  async #register(failsIfDenied: boolean): Promise<void> {
    const { signal } = this.#stopping;
    await this.#peer.register().catch((error: unknown) => {
      if (failsIfDenied && isDenial(error)) throw new Error(this.#causeOfRefusedRecord(error));
      this.#tell(`cannot register: ${this.#causeOfRefusedRecord(error)}`);
      void pause(this.#options.clock, REGISTER_AGAIN_MS, signal).then(() =>
        signal.aborted ? undefined : this.#register(false),
      );
    });
  }

  /** The relay has granted a reservation, so what it denies is the key and not the network. */
  #causeOfRefusedRecord(error: unknown): string {
    if (!isDenial(error)) return causeOf(error);
    const key = rawKey(this.#peer.identity.publicKey).toString('hex');
    return `the relay is private. Its operator must add this key to allowed_keys, and --key keeps it the same: ${key}`;
  }

  #serve(stream: Stream): void {
    const { clock, guests, observer } = this.#options;
    const guest = guests.withSecret(stream.token);
    if (!guest) {
      stream.destroy();
      return;
    }
    if (!this.#links.admitLink(guest.name)) {
      observer.notice(`guest ${guest.name} is turned away: there is no room for another`);
      stream.write(encodeHeader(TYPE.full, 0));
      void within(clock, FULL_MS, stream.ping()).then(() => stream.destroy());
      return;
    }
    const dialler = this.#dialler;
    const multiplexer = new Multiplexer(clock, stream, {
      admit: (value) => {
        const port = dialler.portFor(value);
        return port && this.#links.admitConnection(link) ? port : undefined;
      },
      dial: (port) => dialler.dial(port, guest.address),
      dialUdp: (port, read) => dialler.dialUdp(port, guest.address, read),
    });
    const link: Link = { stream, multiplexer, guest: guest.name };
    this.#links.add(link);
    multiplexer.sendFirst(encodeOffer(guest.secret, this.#addresses));
    observer.linked(link);
  }

  /** Such a guest calls again, is refused, and so learns why. */
  #shutOutRemoved(): void {
    const secrets = new Set(
      this.#options.guests.current.map(({ secret }) => secret.toString('hex')),
    );
    for (const { stream } of this.#links.all)
      if (!secrets.has(stream.token.toString('hex')))
        stream.destroy(new Error('the invite has ended'));
  }

  /** A stopping relay waits for its circuits, so each is given up as soon as it carries nothing. A pause waits for none. */
  #leaveWhenIdle({ reason }: Drain): void {
    const { relay } = this.#peer;
    const links = reason === 'operator' ? [] : [...this.#links.all];
    for (const { stream, multiplexer } of links.filter((link) => link.stream.route === relay)) {
      const checks = every(this.#options.clock, IDLE_CHECK_MS, () => {
        if (multiplexer.sockets === 0) stream.dropPath();
      });
      const stop = (): void => {
        checks.cancel();
        stream.off('path', stop).off('close', stop);
      };
      stream.on('path', stop).on('close', stop);
    }
  }

  #reachabilityChanged(): void {
    if (!this.#peer.reservation) return;
    this.#trouble = '';
    this.#options.observer.notice(`reachable at ${this.#peer.relay ?? ''}`);
  }

  #warn(error: Error): void {
    if (!this.#peer.reservation)
      this.#tell(`no relay takes calls, so trying again: ${causeOf(error)}`);
    else if (error instanceof RefusedError)
      this.#tell(`cannot register: ${this.#causeOfRefusedRecord(error)}`);
  }

  #tell(trouble: string): void {
    if (trouble !== this.#trouble) this.#options.observer.notice(trouble);
    this.#trouble = trouble;
  }
}

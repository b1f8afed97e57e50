import { isTcpRoute } from '../../net/transport/route.js';
import type { Timer } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import { Turns } from '../../util/turns.js';
import { encodePeerRecord } from '../../wire/records.js';
import type { Candidate, Capabilities, PeerRecord, Signed } from '../../wire/records.js';
import type { PeerContext } from '../context.js';
import { RefusedError } from '../errors.js';
import { RelayConnection } from './connection.js';

export interface RegisterOptions {
  /** Where this peer can be dialled. The relay that holds its reservation is added to them. */
  readonly candidates?: readonly Candidate[];
  readonly capabilities?: Partial<Capabilities>;
  /** Default 60 s: twice per refresh interval of a service with default settings. */
  readonly refreshMs?: number;
}

const DEFAULT_REFRESH_MS = 60_000;
const REFRESHES_PER_LIFE = 5;
const RETRY_MS = 5000;
/** An issue time further ahead than this means that the local clock has been put back. */
const AHEAD_MS = 1000;

/** Keeps a peer's record listed. Its steps run one at a time, so that none undoes a later one. */
export class Registration {
  readonly #context: PeerContext;
  readonly #relayRoute: () => string | undefined;
  readonly #steps = new Turns();
  #listed: { readonly options: RegisterOptions; readonly relay: string } | undefined;
  #timer: Timer | undefined;
  /** The issue time of the last record that a service accepted. */
  #acceptedAtMs = 0;

  /** `relayRoute` gives the route in the peer's reservation, if it has one. */
  constructor(context: PeerContext, relayRoute: () => string | undefined) {
    this.#context = context;
    this.#relayRoute = relayRoute;
  }

  /** Resolves to the observed address. If it fails, any earlier record goes on being refreshed. */
  register(options: RegisterOptions): Promise<string> {
    return this.#steps.run(() => this.#publish('register', options));
  }

  /** Does nothing unless the peer is registered. */
  refresh(): void {
    void this.#steps.run(async () => {
      const options = this.#listed?.options;
      if (!options) return;
      await this.#publish('refresh', options).catch((error: unknown) => {
        this.#refreshIn(Math.min(options.refreshMs ?? RETRY_MS, RETRY_MS));
        this.#context.warn(error);
      });
    });
  }

  withdraw(): Promise<void> {
    return this.#steps.run(async () => {
      const listed = this.#listed;
      this.#listed = undefined;
      this.#timer?.cancel();
      if (!listed) return;
      const send = (signed: Signed) => this.#send(listed.relay, signed);
      await this.#issue('unregister', listed.options, send).catch(this.#context.warn);
    });
  }

  #publish(event: PeerRecord['event'], options: RegisterOptions): Promise<string> {
    return this.#context.relays.first(async (relay) => {
      const observed = await this.#issue(event, options, async (signed) => {
        const route = await this.#send(relay, signed);
        // Callers that are still at the last relay learn from this where the peer has gone.
        const last = this.#listed?.relay ?? relay;
        if (last !== relay) this.#send(last, signed).catch(ignore);
        return route;
      });
      this.#listed = { options, relay };
      this.#refreshIn(options.refreshMs ?? DEFAULT_REFRESH_MS);
      return observed;
    });
  }

  #refreshIn(delayMs: number): void {
    this.#timer?.cancel();
    this.#timer = this.#context.clock.after(delayMs, () => this.refresh());
  }

  #send(relay: string, signed: Signed): Promise<string> {
    return RelayConnection.use(
      this.#context,
      relay,
      async (connection) => (await connection.ask('register', signed, 'observed')).route,
    );
  }

  /**
   * A record must be later than the last one that was accepted. If the clock has been put back since,
   * that time can be too far ahead for the service, so a refused record is sent again with the present time.
   */
  async #issue(
    event: PeerRecord['event'],
    options: RegisterOptions,
    send: (signed: Signed) => Promise<string>,
  ): Promise<string> {
    const candidates = [...(options.candidates ?? [])];
    const address = this.#relayRoute();
    // Java peers read records, and speak only TCP.
    if (address && isTcpRoute(address)) candidates.push({ kind: 'relay', address, priority: 1 });
    const sendAt = async (issuedAtMs: number): Promise<string> => {
      const signed = signRecord(this.#context, event, { ...options, candidates }, issuedAtMs);
      const observed = await send(signed);
      this.#acceptedAtMs = issuedAtMs;
      return observed;
    };
    const { clock } = this.#context;
    const issuedAtMs = Math.max(clock.wallMs(), this.#acceptedAtMs + 1);
    return sendAt(issuedAtMs).catch((error: unknown) => {
      const isAhead = issuedAtMs > clock.wallMs() + AHEAD_MS;
      if (isAhead && error instanceof RefusedError) return sendAt(clock.wallMs());
      throw error;
    });
  }
}

export function signRecord(
  { identity, namespace }: Pick<PeerContext, 'identity' | 'namespace'>,
  event: PeerRecord['event'],
  options: RegisterOptions,
  issuedAtMs: number,
): Signed {
  const lifeMs = Math.ceil(REFRESHES_PER_LIFE * (options.refreshMs ?? DEFAULT_REFRESH_MS));
  return identity.sign(
    encodePeerRecord({
      namespace,
      id: identity.id,
      publicKey: identity.publicKey,
      event,
      candidates: options.candidates ?? [],
      // The relay and other peers can read a record, so the defaults say nothing of this machine.
      capabilities: {
        cores: 1,
        memoryBytes: 0n,
        latencyMs: 0,
        reliability: 1,
        maxPrimaryRegions: 0,
        maxValidatorRegions: 0,
        acceptsWorker: false,
        roles: [],
        ...options.capabilities,
      },
      issuedAtMs,
      expiresAtMs: issuedAtMs + lifeMs,
    }),
  );
}

import { availableParallelism, totalmem } from 'node:os';
import { systemClock, type Timer } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import type { Identity } from '../../wire/identity.js';
import type { Namespace } from '../../wire/ids.js';
import { encodePeerRecord } from '../../wire/records.js';
import type { Candidate, Capabilities, PeerRecord, Signed } from '../../wire/records.js';
import { RelayConnection, type DialOptions } from './relay-connection.js';
import type { Relays } from './relays.js';

export interface RegisterOptions {
  /** Where this peer can be dialled. The relay that holds its reservation is added to them. */
  readonly candidates?: readonly Candidate[];
  readonly capabilities?: Partial<Capabilities>;
  /** Default 60 s: twice per refresh interval of a service with default settings. */
  readonly refreshMs?: number;
}

export interface RegistrationParts {
  readonly identity: Identity;
  readonly namespace: Namespace;
  readonly relays: Relays;
  readonly dialOptions: DialOptions;
  /** The route in the peer's reservation, if it has one. */
  readonly relayRoute: () => string | undefined;
  readonly warn: (error: unknown) => void;
}

const DEFAULT_REFRESH_MS = 60_000;
const REFRESHES_PER_LIFE = 5;
const RETRY_MS = 5000;

/** Keeps a peer's record listed. Its steps run one at a time, so that none undoes a later one. */
export class Registration {
  readonly #parts: RegistrationParts;
  #steps: Promise<unknown> = Promise.resolve();
  #listed: { readonly options: RegisterOptions; readonly relay: string } | undefined;
  #timer: Timer | undefined;
  #issuedAtMs = 0;

  constructor(parts: RegistrationParts) {
    this.#parts = parts;
  }

  /** Resolves to the observed address. If it fails, any earlier record goes on being refreshed. */
  register(options: RegisterOptions): Promise<string> {
    return this.#enqueue(() => this.#publish('register', options));
  }

  /** Does nothing unless the peer is registered. */
  refresh(): void {
    void this.#enqueue(async () => {
      const options = this.#listed?.options;
      if (!options) return;
      await this.#publish('refresh', options).catch((error: unknown) => {
        this.#refreshIn(Math.min(options.refreshMs ?? RETRY_MS, RETRY_MS));
        this.#parts.warn(error);
      });
    });
  }

  /** Resolves to the address that the relay sees on `connection`. Only a registration is answered with one. */
  observe(connection: RelayConnection): Promise<string> {
    return this.#enqueue(async () => {
      if (!this.#listed) throw new Error('a direct connection needs a registered peer');
      return (
        await connection.ask('register', this.#sign('refresh', this.#listed.options), 'observed')
      ).route;
    });
  }

  withdraw(): Promise<void> {
    return this.#enqueue(async () => {
      const listed = this.#listed;
      this.#listed = undefined;
      this.#timer?.cancel();
      if (!listed) return;
      await this.#send(listed.relay, this.#sign('unregister', listed.options)).catch(
        this.#parts.warn,
      );
    });
  }

  #enqueue<T>(step: () => Promise<T>): Promise<T> {
    const result = this.#steps.then(step);
    this.#steps = result.catch(ignore);
    return result;
  }

  #publish(event: PeerRecord['event'], options: RegisterOptions): Promise<string> {
    return this.#parts.relays.first(async (relay) => {
      const signed = this.#sign(event, options);
      const observed = await this.#send(relay, signed);
      // Callers that are still at the last relay learn from this where the peer has gone.
      const last = this.#listed?.relay ?? relay;
      if (last !== relay) this.#send(last, signed).catch(ignore);
      this.#listed = { options, relay };
      this.#refreshIn(options.refreshMs ?? DEFAULT_REFRESH_MS);
      return observed;
    });
  }

  #refreshIn(delayMs: number): void {
    this.#timer?.cancel();
    this.#timer = systemClock.after(delayMs, () => this.refresh());
  }

  #send(relay: string, signed: Signed): Promise<string> {
    return RelayConnection.use(
      relay,
      this.#parts.dialOptions,
      async (connection) => (await connection.ask('register', signed, 'observed')).route,
    );
  }

  #sign(event: PeerRecord['event'], options: RegisterOptions): Signed {
    const { identity, namespace, relayRoute } = this.#parts;
    const issuedAtMs = (this.#issuedAtMs = Math.max(Date.now(), this.#issuedAtMs + 1));
    const lifeMs = Math.ceil(REFRESHES_PER_LIFE * (options.refreshMs ?? DEFAULT_REFRESH_MS));
    const candidates = [...(options.candidates ?? [])];
    const address = relayRoute();
    if (address) candidates.push({ kind: 'relay', address, priority: 1 });
    return identity.sign(
      encodePeerRecord({
        namespace,
        id: identity.id,
        publicKey: identity.publicKey,
        event,
        candidates,
        capabilities: {
          cores: availableParallelism(),
          memoryBytes: BigInt(totalmem()),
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
}

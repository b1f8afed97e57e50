import { isWildcard } from '../base/address.js';
import { every, type Clock, type Timer } from '../base/clock.js';
import { formatEndpoint, type Endpoint } from '../base/endpoint.js';
import type { Settings } from '../settings/table.js';
import { VERSION } from '../version.js';
import type { Identity } from '../wire/identity.js';
import { encodeServiceRecord, type Lifecycle, type Signed } from '../wire/records.js';

const SHORTEST_LIFE_MS = 30_000;

export interface Load {
  readonly address: Endpoint;
  readonly records: number;
  readonly circuits: number;
  /** Since the start. */
  readonly refusals: number;
}

/** Signs this service's record, as trackers and draining peers get it. */
export class SelfRecord {
  readonly identity: Identity;
  readonly #clock: Clock;
  readonly #settings: Settings;
  readonly #load: () => Load;
  readonly #windows: Timer;
  #rejectedLastWindow = 0;

  constructor(clock: Clock, settings: Settings, identity: Identity, load: () => Load) {
    this.identity = identity;
    this.#clock = clock;
    this.#settings = settings;
    this.#load = load;
    let before = 0;
    this.#windows = every(clock, settings.refresh_interval_seconds * 1000, () => {
      const { refusals } = load();
      this.#rejectedLastWindow = refusals - before;
      before = refusals;
    });
  }

  stop(): void {
    this.#windows.cancel();
  }

  get lifeMs(): number {
    return Math.max(this.#settings.registration_ttl_seconds * 1000, SHORTEST_LIFE_MS);
  }

  sign(lifecycle: Lifecycle, drainDeadlineMs = 0): Signed {
    const settings = this.#settings;
    const { address, records, circuits } = this.#load();
    const bound = isWildcard(address.host) ? [] : [formatEndpoint(address)];
    const issuedAtMs = this.#clock.wallMs();
    const places = settings.max_namespaces * settings.max_records_per_namespace;
    return this.identity.sign(
      encodeServiceRecord({
        id: this.identity.id,
        publicKey: this.identity.publicKey,
        kind: 'rendezvous',
        lifecycle,
        networkId: '0'.repeat(32),
        routes: settings.advertised_routes.length > 0 ? settings.advertised_routes : bound,
        version: VERSION,
        activeSessions: records,
        maxSessions: Math.min(places, settings.max_records),
        activeCircuits: circuits,
        maxCircuits: settings.max_concurrent_circuits,
        rejectedLastWindow: this.#rejectedLastWindow,
        issuedAtMs,
        expiresAtMs: issuedAtMs + this.lifeMs,
        drainDeadlineMs,
      }),
    );
  }
}

import type { Clock } from '../base/clock.js';
import type { Settings } from '../settings/table.js';
import { VERSION } from '../version.js';
import type { Identity } from '../wire/identity.js';
import { encodeServiceRecord, type Lifecycle, type Signed } from '../wire/records.js';

const SHORTEST_LIFE_MS = 30_000;

export interface Load {
  readonly routes: readonly string[];
  readonly records: number;
  readonly circuits: number;
  readonly rejectedLastWindow: number;
}

/** Signs this service's record, as trackers and draining peers get it. */
export class SelfRecord {
  readonly identity: Identity;
  readonly #clock: Clock;
  readonly #settings: Settings;
  readonly #load: () => Load;

  constructor(clock: Clock, settings: Settings, identity: Identity, load: () => Load) {
    this.identity = identity;
    this.#clock = clock;
    this.#settings = settings;
    this.#load = load;
  }

  get lifeMs(): number {
    return Math.max(this.#settings.registration_ttl_seconds * 1000, SHORTEST_LIFE_MS);
  }

  sign(lifecycle: Lifecycle, drainDeadlineMs = 0): Signed {
    const settings = this.#settings;
    const { routes, records, circuits, rejectedLastWindow } = this.#load();
    const issuedAtMs = this.#clock.wallMs();
    const places = settings.max_namespaces * settings.max_records_per_namespace;
    return this.identity.sign(
      encodeServiceRecord({
        id: this.identity.id,
        publicKey: this.identity.publicKey,
        kind: 'rendezvous',
        lifecycle,
        networkId: '0'.repeat(32),
        routes,
        version: VERSION,
        activeSessions: records,
        maxSessions: Math.min(places, settings.max_records),
        activeCircuits: circuits,
        maxCircuits: settings.max_concurrent_circuits,
        rejectedLastWindow,
        issuedAtMs,
        expiresAtMs: issuedAtMs + this.lifeMs,
        drainDeadlineMs,
      }),
    );
  }
}

import type { Audience, RouteUse } from '../admin/protocol.js';
import { isWildcard } from '../net/address.js';
import { formatEndpoint } from '../net/endpoint.js';
import { isTcpRoute, usableRoute } from '../net/transport/route.js';
import type { Core } from '../services/service.js';
import { every, type Timer } from '../util/clock.js';
import { total } from '../util/counts.js';
import { VERSION } from '../version.js';
import { encodeServiceRecord, type Lifecycle, type Signed } from '../wire/records.js';
import type { Settings } from './settings.js';

const SHORTEST_LIFE_MS = 30_000;
/** An address of each family, to ask what such a peer would be told. */
const SAMPLE_PEERS = [
  ['ipv4', '192.0.2.1'],
  ['ipv6', '2001:db8::1'],
] as const;

/** Signs the daemon's own service record, which goes to trackers and into drain notices. */
export class OwnRecord {
  readonly #core: Core;
  readonly #settings: Settings;
  #window: { readonly seconds: number; readonly timer: Timer } | undefined;
  #refusalsAtWindowStart = 0;
  #rejectedLastWindow = 0;

  constructor(core: Core, settings: Settings) {
    this.#core = core;
    this.#settings = settings;
    this.reload();
  }

  /** Refusals are counted in windows of one refresh interval, which a reload can change. */
  reload(): void {
    const seconds = this.#settings.refresh_interval_seconds;
    if (seconds === this.#window?.seconds) return;
    this.stop();
    const timer = every(this.#core.clock, seconds * 1000, () => {
      const refusals = total(this.#core.activity.refusals);
      this.#rejectedLastWindow = refusals - this.#refusalsAtWindowStart;
      this.#refusalsAtWindowStart = refusals;
    });
    this.#window = { seconds, timer };
  }

  stop(): void {
    this.#window?.timer.cancel();
  }

  get lifeMs(): number {
    return Math.max(this.#settings.registration_ttl_seconds * 1000, SHORTEST_LIFE_MS);
  }

  /** The advertised routes. If none is for TCP, the bound addresses are added, unless one is a wildcard. */
  get routes(): readonly string[] {
    const { advertised_routes: advertised } = this.#settings;
    const bound = this.#core.server.listeners.addresses;
    const mustGuess = bound.some(({ host }) => isWildcard(host));
    if (advertised.some(isTcpRoute) || mustGuess) return advertised;
    return [...advertised, ...bound.map(formatEndpoint)];
  }

  /** Each route with who is told it, and then any peers for whom no advertised route is usable. */
  routeUses(hasTrackers: boolean): RouteUse[] {
    const { advertised_routes: advertised } = this.#settings;
    const peersTold = (route: string | null): Audience[] =>
      SAMPLE_PEERS.filter(
        ([, ip]) => route === (advertised.find((each) => usableRoute([each], ip)) ?? null),
      ).map(([family]) => family);
    const uses = [...new Set(this.routes)].map((route): RouteUse => {
      const isAnnounced = hasTrackers && isTcpRoute(route);
      return { route, toldTo: isAnnounced ? [...peersTold(route), 'trackers'] : peersTold(route) };
    });
    // A row that nobody is told is kept only if the operator advertised it.
    return [...uses, { route: null, toldTo: peersTold(null) }].filter(
      ({ route, toldTo }) => toldTo.length > 0 || advertised.includes(route ?? ''),
    );
  }

  sign(lifecycle: Lifecycle, drainDeadlineMs = 0): Signed {
    const settings = this.#settings;
    const { identity, directory, relay } = this.#core;
    const issuedAtMs = this.#core.clock.wallMs();
    const capacity = settings.max_namespaces * settings.max_records_per_namespace;
    return identity.sign(
      encodeServiceRecord({
        id: identity.id,
        publicKey: identity.publicKey,
        kind: 'rendezvous',
        lifecycle,
        networkId: '0'.repeat(32),
        routes: this.routes.filter(isTcpRoute),
        version: VERSION,
        activeSessions: directory.sizes.records,
        maxSessions: Math.min(capacity, settings.max_records),
        activeCircuits: relay.circuits.size,
        maxCircuits: settings.max_concurrent_circuits,
        rejectedLastWindow: this.#rejectedLastWindow,
        issuedAtMs,
        expiresAtMs: issuedAtMs + this.lifeMs,
        drainDeadlineMs,
      }),
    );
  }
}

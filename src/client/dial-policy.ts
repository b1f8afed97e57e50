// Which addresses a peer is willing to dial, and how often, where another party has supplied them.
import ipaddr from 'ipaddr.js';
import { canonicalIp } from '../net/address.js';
import { formatEndpoint, type Endpoint } from '../net/endpoint.js';
import { canonicalRoute, requireRoute } from '../net/transport/route.js';
import type { Clock } from '../util/clock.js';

const WINDOW_MS = 60_000;
/** Attempts that one party may cause in that time. Direct addresses get fewer, so that some are left for a punch. */
const MAX_ATTEMPTS = { relay: 24, punch: 24, direct: 14 };
const MAX_WORKED = 256;
const PRIVATE = ['private', 'carrierGradeNat', 'uniqueLocal', 'deprecatedSiteLocal'];
const NEVER = ['linkLocal', 'multicast', 'broadcast', 'unspecified'];

/** Who has supplied an address, and for what. */
export interface Supplier {
  /** A peer's id, or a relay's address. */
  readonly party: string;
  readonly use: keyof typeof MAX_ATTEMPTS;
  /** The relay through which that party was heard. */
  readonly relayIp: string | undefined;
}

function kindOf(ip = ''): 'public' | 'private' | 'loopback' | 'never' {
  if (!ipaddr.isValid(ip)) return 'never';
  const address = ipaddr.process(ip);
  const range = address.range();
  // A NAT64 address stands for the IPv4 address in its last four bytes.
  if (range === 'rfc6052') return kindOf(address.toByteArray().slice(-4).join('.'));
  if (range === 'loopback') return range;
  if (NEVER.includes(range)) return 'never';
  return PRIVATE.includes(range) ? 'private' : 'public';
}

/**
 * A stranger must not steer this peer into its own machine or LAN. So loopback needs a relay on loopback, and a
 * private address needs a relay that is not public, unless it is for a direct path, which this end has asked for.
 */
export function mayDial(ip: string, { use, relayIp }: Omit<Supplier, 'party'>): boolean {
  const [kind, relay] = [kindOf(ip), kindOf(relayIp)];
  if (kind === 'private') return use === 'direct' || relay === 'private' || relay === 'loopback';
  return kind === 'public' || (kind === 'loopback' && relay === 'loopback');
}

export class DialPolicy {
  /** A relay that is neither the application's own nor named by a host comes from the last drain notice. */
  drainedBy: Supplier = { party: '', use: 'relay', relayIp: undefined };
  readonly #clock: Clock;
  readonly #own = new Set<string>();
  readonly #worked = new Set<string>();
  #attempts: { readonly party: string; readonly target: string; readonly atMs: number }[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The application has named this relay, so no rule applies to it. */
  trust(relay: string): void {
    this.#own.add(canonicalRoute(relay));
  }

  /** A relay or the expected peer has answered there. Until then, each attempt counts as failed. */
  worked(remote: Endpoint): void {
    const [oldest = ''] = this.#worked.add(formatEndpoint(remote));
    if (this.#worked.size > MAX_WORKED) this.#worked.delete(oldest);
  }

  isOwn(route: string, supplier = this.drainedBy): boolean {
    return supplier.use === 'relay' && this.#own.has(canonicalRoute(route));
  }

  /** Returns the test for each IP address of one dial. It throws if the party has caused too many failures. */
  filterFor(route: string, supplier = this.drainedBy): ((ip: string) => boolean) | undefined {
    if (this.isOwn(route, supplier)) return undefined;
    const allowed = new Set<string>();
    return (ip) => {
      if (allowed.has(ip) || !mayDial(ip, supplier)) return allowed.has(ip);
      const target = formatEndpoint({ ...requireRoute(route), host: canonicalIp(ip) });
      if (this.#worked.has(target) || this.#count(target, supplier)) allowed.add(ip);
      if (allowed.size === 0)
        throw new Error(`${route} is not tried, after too many failed attempts`);
      return allowed.has(ip);
    };
  }

  #count(target: string, { party, use }: Supplier): boolean {
    const atMs = this.#clock.monotonicMs();
    this.#attempts = this.#attempts.filter(
      (each) => each.atMs > atMs - WINDOW_MS && !this.#worked.has(each.target),
    );
    if (this.#attempts.filter((each) => each.party === party).length >= MAX_ATTEMPTS[use])
      return false;
    this.#attempts.push({ party, target, atMs });
    return true;
  }
}

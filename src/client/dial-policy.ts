// Which addresses a peer is willing to dial, where another party has supplied them.
import ipaddr from 'ipaddr.js';
import { familyOf } from '../net/address.js';
import { formatEndpoint, parseEndpoint, requireEndpoint } from '../net/endpoint.js';
import { addressesOf } from '../net/lookup.js';
import { within, type Clock } from '../util/clock.js';

const LOOKUP_MS = 5000;
const DIRECT_RANGES = ['unicast', 'private', 'carrierGradeNat', 'uniqueLocal', 'reserved'];

/** The kind of network that a route's address is on, such as `unicast` or `private`. A name has none. */
export function rangeOf(route: string): string | undefined {
  const host = parseEndpoint(route)?.host ?? '';
  if (host === 'localhost') return 'loopback';
  return familyOf(host) && ipaddr.isValid(host) ? ipaddr.process(host).range() : undefined;
}

/**
 * A public address may be dialled. Any other must be on the same kind of network as one of `inUse`, or
 * a stranger could steer this peer into its LAN. A direct path is meant for the LAN, so it may be private.
 */
export function mayDial(
  route: string,
  use: 'direct' | 'relay' | 'punch',
  inUse: readonly string[],
): boolean {
  const range = rangeOf(route);
  if (!range) return false;
  if (use === 'direct' && range !== 'loopback') return DIRECT_RANGES.includes(range);
  return range === 'unicast' || inUse.some((each) => rangeOf(each) === range);
}

/** Resolves to the test for each IP address of a relay that another party has named. */
export async function relayFilter(
  clock: Clock,
  ownRelays: readonly string[],
): Promise<(ip: string) => boolean> {
  const routeOf = (host: string): string => formatEndpoint({ host, port: 0 });
  const lookups = ownRelays.map(async (relay) => {
    const lookup = addressesOf(requireEndpoint(relay).host).catch(() => []);
    return (await within(clock, LOOKUP_MS, lookup)) ?? [];
  });
  const inUse = (await Promise.all(lookups)).flat().map(routeOf);
  return (ip) => mayDial(routeOf(ip), 'relay', inUse);
}

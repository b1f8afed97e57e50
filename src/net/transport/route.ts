// A route says where a relay is reached, and by which transport. `host:port` means TCP.
import { canonicalIp, familyOf } from '../address.js';
import { parseEndpoint, plainEndpoint, requireEndpoint, type Endpoint } from '../endpoint.js';

export const isRoute = (text: string): boolean => parseEndpoint(text) !== undefined;

/** Gives a route one spelling, so that routes can be compared. Throws if it is invalid. */
export const canonicalRoute = plainEndpoint;

/** Returns the valid routes in canonical form, without duplicates. */
export const distinctRoutes = (texts: readonly string[]): string[] => [
  ...new Set(texts.filter(isRoute).map(canonicalRoute)),
];

/** Returns the first route that a peer at `ip` can use: a name, or an address of its own family. */
export function usableRoute(routes: readonly string[], ip: string): Endpoint | undefined {
  return routes
    .map(requireEndpoint)
    .find(({ host }) => familyOf(host) === 0 || familyOf(canonicalIp(host)) === familyOf(ip));
}

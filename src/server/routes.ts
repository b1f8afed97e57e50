import { isIP } from 'node:net';
import { canonicalIp } from '../net/address.js';
import { requireEndpoint, type Endpoint } from '../net/endpoint.js';

/** Returns the first route that a peer at `ip` can use: a name, or an address of its own family. */
export function usableRoute(routes: readonly string[], ip: string): Endpoint | undefined {
  return routes
    .map(requireEndpoint)
    .find(({ host }) => isIP(host) === 0 || isIP(canonicalIp(host)) === isIP(ip));
}

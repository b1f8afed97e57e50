// A route says where a relay is reached, and by which transport. `host:port` means TCP.
import { canonicalIp, familyOf } from '../address.js';
import { formatEndpoint, parseEndpoint, type Endpoint } from '../endpoint.js';

export const TRANSPORTS = ['tcp', 'ws', 'wss'] as const;
export type TransportName = (typeof TRANSPORTS)[number];

export const DEFAULT_PORTS = { tcp: 25601, ws: 80, wss: 443 };
export const ROUTE_FORMS = 'host[:port], or wss://host[:port][/path]';

/** A path may have a query, but no comma, which separates routes in a list. */
const WEBSOCKET = /^(wss?):\/\/([^/]+)(\/[\w.~!$&'()*+;=:@%/?-]{0,200})?$/i;

export interface Route extends Endpoint {
  readonly transport: TransportName;
  /** Empty for TCP, and for the root. */
  readonly path: string;
}

export function parseRoute(text: string): Route | undefined {
  const [, scheme = 'tcp', authority = text.trim(), path = ''] = WEBSOCKET.exec(text.trim()) ?? [];
  const transport = scheme.toLowerCase() as TransportName;
  const endpoint =
    parseEndpoint(authority) ?? parseEndpoint(`${authority}:${DEFAULT_PORTS[transport]}`);
  return endpoint && { ...endpoint, transport, path: path === '/' ? '' : path };
}

export function requireRoute(text: string): Route {
  const route = parseRoute(text);
  if (!route) throw new TypeError(`${JSON.stringify(text)} is not ${ROUTE_FORMS}`);
  return route;
}

/** A TCP route always has its port, because Java peers and earlier releases need it. */
export function formatRoute(route: Route): string {
  const { transport, path } = route;
  if (transport === 'tcp') return formatEndpoint(route);
  const authority = formatEndpoint(route).replace(new RegExp(`:${DEFAULT_PORTS[transport]}$`), '');
  return `${transport}://${authority}${path}`;
}

export const isRoute = (text: string): boolean => parseRoute(text) !== undefined;

export const isTcpRoute = (text: string): boolean => parseRoute(text)?.transport === 'tcp';

/** Gives a route one spelling, so that routes can be compared. Throws if it is invalid. */
export const canonicalRoute = (text: string): string => formatRoute(requireRoute(text));

/** Returns the valid routes in canonical form, without duplicates. */
export const distinctRoutes = (texts: readonly string[]): string[] => [
  ...new Set(texts.filter(isRoute).map(canonicalRoute)),
];

/** Returns the first TCP route that a peer at `ip` can use: a name, or an address of its own family. */
export function usableRoute(routes: readonly string[], ip: string): Endpoint | undefined {
  return routes
    .filter(isTcpRoute)
    .map(requireRoute)
    .find(({ host }) => familyOf(host) === 0 || familyOf(canonicalIp(host)) === familyOf(ip));
}

import { isIPv6 } from 'node:net';

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

const ENDPOINT = /^(?:(?:tcp|udp):\/\/)?(?:\[([^\]]+)\]|([\w.-]+)):(\d{1,5})$/i;

/** Reads `host:port` or `[v6]:port`. A `tcp://` or `udp://` in front is dropped: both mean TCP. */
export function parseEndpoint(text: string): Endpoint | undefined {
  const [, v6, name, digits] = ENDPOINT.exec(text.trim()) ?? [];
  const host = v6 !== undefined && isIPv6(v6) ? v6 : name;
  const port = Number(digits);
  return host !== undefined && port <= 0xffff ? { host, port } : undefined;
}

export function requireEndpoint(text: string): Endpoint {
  const endpoint = parseEndpoint(text);
  if (!endpoint) throw new TypeError(`${JSON.stringify(text)} is not host:port`);
  return endpoint;
}

export function formatEndpoint({ host, port }: Endpoint): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Rewrites an endpoint as `host:port`, without its scheme. */
export const plainEndpoint = (text: string): string => formatEndpoint(requireEndpoint(text));

/** The two ends of a connection. `local` is given if a load balancer stated it. */
export interface Ends {
  readonly remote: Endpoint;
  readonly local?: Endpoint;
}

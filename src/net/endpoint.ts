import { isIP, isIPv4, isIPv6 } from 'node:net';

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

const ENDPOINT = /^(?:(?:tcp|udp):\/\/)?(?:\[([^\]]+)\]|([\w.-]+)):(\d{1,5})$/i;

/** A name whose last label is a number can only be a mistyped address. */
function isHostName(host: string): boolean {
  const name = host.replace(/\.$/, '');
  const hasValidLabels = name.split('.').every((label) => label.length >= 1 && label.length <= 63);
  return name.length <= 253 && hasValidLabels && !/(^|\.)\d+$/.test(name);
}

/** Reads `host:port` or `[v6]:port`. A `tcp://` or `udp://` in front is dropped: both mean TCP. */
export function parseEndpoint(text: string): Endpoint | undefined {
  const [, v6, name, digits] = ENDPOINT.exec(text.trim()) ?? [];
  const host = v6 ?? name ?? '';
  const isValid = v6 === undefined ? isIPv4(host) || isHostName(host) : isIPv6(host);
  const port = Number(digits);
  return isValid && port <= 0xffff ? { host, port } : undefined;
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

/** TLS sends a server name only if it is told to, and an IP address may not be one. */
export const serverNameOf = (host: string) => (isIP(host) ? {} : { servername: host });

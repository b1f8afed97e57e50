import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { canonicalIp } from './address.js';
import { parseEndpoint } from './endpoint.js';
import { inRanges } from './ranges.js';

/**
 * Returns the IP address that sent a request, which arrived from `peerIp`. It walks X-Forwarded-For from
 * the right, for as long as each hop is in `trusted`. With `isProxied`, `peerIp` is trusted whatever it is.
 * An unreadable entry ends the walk, because the client may have written all that comes before it.
 */
export function senderBehind(
  peerIp: string,
  headers: IncomingHttpHeaders,
  trusted: readonly string[],
  isProxied = false,
): string {
  let ip = canonicalIp(peerIp);
  const hops = String(headers['x-forwarded-for'] ?? '').split(',');
  let isTrusted = isProxied || inRanges(trusted, ip);
  while (isTrusted) {
    const hop = hops.pop()?.trim() ?? '';
    const host = parseEndpoint(hop)?.host ?? hop.replace(/^\[(.*)\]$/, '$1');
    if (!isIP(host)) break;
    ip = canonicalIp(host);
    isTrusted = inRanges(trusted, ip);
  }
  return ip;
}

export const senderOf = (
  { socket, headers }: IncomingMessage,
  trusted: readonly string[],
  isProxied = false,
): string => senderBehind(socket.remoteAddress ?? '0.0.0.0', headers, trusted, isProxied);

// Reading an HTTP request: who sent it, and its body.
import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { canonicalIp } from '../../net/address.js';
import { parseEndpoint } from '../../net/endpoint.js';
import { inRanges } from '../../net/ranges.js';

/** This much of an oversized body is read and dropped, so that its sender gets to see the 413. */
const MAX_DISCARDED_BYTES = 1024 * 1024;

/** Walks X-Forwarded-For from the right, for as long as each hop is a trusted proxy. */
export function senderOf({ socket, headers }: IncomingMessage, trusted: readonly string[]): string {
  let ip = canonicalIp(socket.remoteAddress ?? '0.0.0.0');
  const hops = String(headers['x-forwarded-for'] ?? '').split(',');
  while (inRanges(trusted, ip)) {
    const hop = hops.pop()?.trim() ?? '';
    const host = isIP(hop) ? hop : (parseEndpoint(hop)?.host ?? '');
    if (!isIP(host)) break;
    ip = canonicalIp(host);
  }
  return ip;
}

/** Resolves to undefined once the body is over `maxBytes`. It never settles if the client leaves. */
export function readBody(request: IncomingMessage, maxBytes: number): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    const body = Buffer.allocUnsafe(maxBytes);
    let bytes = 0;
    if (Number(request.headers['content-length']) > maxBytes) resolve(undefined);
    request.on('data', (chunk: Buffer) => {
      if (bytes + chunk.length > maxBytes) resolve(undefined);
      else chunk.copy(body, bytes);
      if ((bytes += chunk.length) > MAX_DISCARDED_BYTES) request.socket.destroy();
    });
    request.on('end', () => resolve(body.subarray(0, bytes)));
  });
}

import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { isIP } from 'node:net';
import { connect } from 'node:tls';
import { ignore } from '../util/errors.js';
import { dial } from './dial.js';

export interface RequestOptions {
  readonly connectMs: number;
  /** Aborts the request, and the reading of its answer. */
  readonly signal: AbortSignal;
  /** If given, the request is a POST of this. */
  readonly json?: object | undefined;
}

/** Sends one HTTP or HTTPS request over `dial`. It follows no redirect. */
export async function sendRequest(url: URL, options: RequestOptions): Promise<IncomingMessage> {
  const { connectMs, signal, json } = options;
  const isSecure = url.protocol === 'https:';
  const defaultPort = isSecure ? 443 : 80;
  const host = hostOf(url);
  const socket = await dial(
    { host, port: Number(url.port || defaultPort) },
    { timeoutMs: connectMs },
  );
  const request = (isSecure ? https : http).request(url, {
    signal,
    defaultPort,
    createConnection: () => (isSecure ? connect({ socket, host, ...serverNameOf(host) }) : socket),
    ...(json && { method: 'POST', headers: { 'content-type': 'application/json' } }),
  });
  // An abort during the body is reported by the body as well.
  request.on('error', ignore).end(json && JSON.stringify(json));
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  return response;
}

/** Without the brackets of an IPv6 address. */
export const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, '');

/** TLS sends a server name only if it is told to, and an IP address may not be one. */
export const serverNameOf = (host: string) => (isIP(host) ? {} : { servername: host });

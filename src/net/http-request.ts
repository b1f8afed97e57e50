import { once } from 'node:events';
import http, { type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import https from 'node:https';
import { connect } from 'node:tls';
import { ignore } from '../util/errors.js';
import { serverNameOf } from './endpoint.js';
import type { DialOptions } from './transport/conn.js';
import { dial } from './transport/dial.js';

export interface Body {
  readonly bytes: Buffer;
  readonly headers: OutgoingHttpHeaders;
}

export const jsonBody = (value: object): Body => ({
  bytes: Buffer.from(JSON.stringify(value)),
  headers: { 'content-type': 'application/json' },
});

export interface RequestOptions extends Pick<DialOptions, 'allows'> {
  readonly connectMs: number;
  /** Aborts the request, and the reading of its answer. */
  readonly signal: AbortSignal;
  /** If given, the request is a POST of this. */
  readonly body?: Body | undefined;
}

/** Sends one HTTP or HTTPS request over `dial`. It follows no redirect. */
export async function sendRequest(url: URL, options: RequestOptions): Promise<IncomingMessage> {
  const { connectMs, signal, body, allows } = options;
  const isSecure = url.protocol === 'https:';
  const defaultPort = isSecure ? 443 : 80;
  const host = hostOf(url);
  const socket = await dial(
    { host, port: Number(url.port || defaultPort) },
    { timeoutMs: connectMs, allows },
  );
  const request = (isSecure ? https : http).request(url, {
    signal,
    defaultPort,
    createConnection: () => (isSecure ? connect({ socket, host, ...serverNameOf(host) }) : socket),
    ...(body && { method: 'POST', headers: body.headers }),
  });
  // An abort during the body is reported by the body as well.
  request.on('error', ignore).end(body?.bytes);
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  return response;
}

/** Without the brackets of an IPv6 address. */
export const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, '');

import { STATUS_CODES, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { addressOf, canonicalIp } from '../base/address.js';
import { Door } from '../base/door.js';
import { createHttpServer } from '../base/http.js';
import { inRanges } from '../base/ranges.js';
import { MAX_PRESENCE_CONNECTIONS } from '../server/descriptors.js';
import type { PresenceApi, Result } from './api.js';
import { STATUS, type Outcome, type Route } from './outcomes.js';
import { readBody, senderOf } from './request.js';
import { parseBody } from './validate.js';

const MAX_CONNECTIONS_PER_ADDRESS = 256;
const MAX_BODY_BYTES = { post: 8192, lookup: 1024 };
const HEADERS = { 'Cache-Control': 'no-store', 'Content-Type': 'application/json' };

export interface HttpParts {
  readonly api: PresenceApi;
  readonly limits: {
    readonly denied_addresses: readonly string[];
    readonly trusted_proxies: readonly string[];
    readonly request_timeout_seconds: number;
  };
  /** Runs costly work when circuits have had their turn. */
  readonly inTurn: (work: () => Promise<Result>) => Promise<Result>;
  readonly count: (route: Route, outcome: Outcome) => void;
  readonly failed: (error: unknown) => void;
}

function routeOf(path: string): Route {
  if (path === '/v1/presence') return 'post';
  if (path === '/v1/presence/lookup') return 'lookup';
  return /^\/v1\/presence\/[^/]*$/.test(path) ? 'get' : 'other';
}

const methodOf = (route: Route): string => (route === 'get' ? 'GET' : 'POST');

async function decide(parts: HttpParts, request: IncomingMessage, route: Route): Promise<Result> {
  const { api, limits, inTurn } = parts;
  const { method, url = '' } = request;
  const ip = senderOf(request, limits.trusted_proxies);
  if (inRanges(limits.denied_addresses, ip)) return 'denied';
  if (route === 'other') return 'not_found';
  if (method !== methodOf(route)) return 'method_not_allowed';
  if (!api.allows(route === 'post' ? 'postsByAddress' : 'lookups', addressOf(ip)))
    return 'rate_limited';
  if (route !== 'post' && url.includes('?')) return 'query_not_allowed';
  if (route === 'get') return api.lookUp(url.slice(url.lastIndexOf('/') + 1));

  const bytes = await readBody(request, MAX_BODY_BYTES[route]);
  const body = bytes ? parseBody(bytes) : 'body_too_large';
  if (typeof body === 'string') return body;
  return route === 'post' ? inTurn(() => api.post(body)) : api.lookUp(body.id);
}

async function serve(
  parts: HttpParts,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const route = routeOf(request.url?.replace(/\?.*/s, '') ?? '');
  const result = await decide(parts, request, route).catch((error: unknown): Result => {
    parts.failed(error);
    return route === 'post' ? 'store_failed' : 'read_failed';
  });
  const outcome = typeof result === 'string' ? result : 'ok';
  const body =
    outcome === 'ok' ? result : { ...(route === 'post' && { ok: false }), error: outcome };
  parts.count(route, outcome);
  if (outcome === 'method_not_allowed') response.setHeader('Allow', methodOf(route));
  response.writeHead(STATUS[outcome], HEADERS).end(JSON.stringify(body));
}

/** Node's own answers to broken and slow requests would be neither JSON nor marked no-store. */
function answerBroken(parts: HttpParts, error: NodeJS.ErrnoException, socket: Duplex): void {
  if (socket.writable && socket.writableLength === 0) {
    const outcome = error.code === 'ERR_HTTP_REQUEST_TIMEOUT' ? 'timeout' : 'bad_request';
    const body = JSON.stringify({ error: outcome });
    const headers = Object.entries({
      ...HEADERS,
      Connection: 'close',
      'Content-Length': body.length,
    });
    const status = `HTTP/1.1 ${STATUS[outcome]} ${STATUS_CODES[STATUS[outcome]] ?? ''}`;
    parts.count('other', outcome);
    socket.write([status, ...headers.map((header) => header.join(': ')), '', body].join('\r\n'));
  }
  socket.destroy();
}

export function createPresenceServer(parts: HttpParts): Server {
  const { limits } = parts;
  const door = new Door(limits, () => MAX_CONNECTIONS_PER_ADDRESS);
  const listener = (request: IncomingMessage, response: ServerResponse): void =>
    void serve(parts, request, response);
  const timeoutMs = Math.min(limits.request_timeout_seconds, 3600) * 1000;
  return createHttpServer(MAX_PRESENCE_CONNECTIONS, timeoutMs, listener)
    .on('checkExpectation', listener)
    .on('clientError', (error, socket) => answerBroken(parts, error, socket))
    .on('connection', (socket: Socket) => {
      const ip = canonicalIp(socket.remoteAddress ?? '0.0.0.0');
      if (inRanges(limits.trusted_proxies, ip)) return;
      if (door.enter(ip, addressOf(ip))) socket.destroy();
      else socket.on('close', () => door.leave(addressOf(ip)));
    });
}

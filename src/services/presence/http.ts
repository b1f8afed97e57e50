import { STATUS_CODES, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { addressOf, canonicalIp } from '../../net/address.js';
import { ConnectionLimiter } from '../../net/connection-limiter.js';
import { createHttpServer } from '../../net/http.js';
import { inRanges } from '../../net/ranges.js';
import type { Host } from '../service.js';
import type { PresenceApi, Result } from './api.js';
import { STATUS, type Outcome, type Route } from './outcomes.js';
import { readBody, senderOf } from './request.js';
import { MAX_CONNECTIONS, type Settings } from './settings.js';
import { parseBody } from './validate.js';

const MAX_CONNECTIONS_PER_ADDRESS = 256;
const MAX_BODY_BYTES = { post: 8192, lookup: 1024 };
const HEADERS = { 'Cache-Control': 'no-store', 'Content-Type': 'application/json' };

interface Context {
  readonly host: Host;
  readonly settings: Settings;
  readonly api: PresenceApi;
  readonly counts: Record<Route, Record<Outcome, number>>;
}

/** Node's HTTP timeouts are 32-bit, so a very long setting is capped. */
export const timeoutMsOf = (settings: Settings): number =>
  Math.min(settings.request_timeout_seconds, 3600) * 1000;

function routeOf(path: string): Route {
  if (path === '/v1/presence') return 'post';
  if (path === '/v1/presence/lookup') return 'lookup';
  return /^\/v1\/presence\/[^/]*$/.test(path) ? 'get' : 'other';
}

const methodOf = (route: Route): string => (route === 'get' ? 'GET' : 'POST');

async function decide(context: Context, request: IncomingMessage, route: Route): Promise<Result> {
  const { host, api, settings } = context;
  const { method, url = '' } = request;
  const ip = senderOf(request, settings.trusted_proxies);
  if (inRanges(settings.denied_addresses, ip)) return 'denied';
  if (route === 'other') return 'not_found';
  if (method !== methodOf(route)) return 'method_not_allowed';
  const limit = route === 'post' ? 'postsByAddress' : 'lookups';
  if (!api.allows(limit, addressOf(ip))) return 'rate_limited';
  if (route !== 'post' && url.includes('?')) return 'query_not_allowed';
  if (route === 'get') return api.lookUp(url.slice(url.lastIndexOf('/') + 1));

  const bytes = await readBody(request, MAX_BODY_BYTES[route]);
  const body = bytes ? parseBody(bytes) : 'body_too_large';
  if (typeof body === 'string') return body;
  // A post verifies a signature, so it is scheduled like a registration.
  return route === 'post'
    ? host.server.scheduler.run(host.clock, () => api.post(body))
    : api.lookUp(body.id);
}

async function serve(context: Context, request: IncomingMessage, response: ServerResponse) {
  const route = routeOf(request.url?.replace(/\?.*/s, '') ?? '');
  const result = await decide(context, request, route).catch((error: unknown): Result => {
    context.host.activity.failed('presence', error);
    return route === 'post' ? 'store_failed' : 'read_failed';
  });
  const outcome = typeof result === 'string' ? result : 'ok';
  const failure = route === 'post' ? { ok: false, error: outcome } : { error: outcome };
  const body = outcome === 'ok' ? result : failure;
  context.counts[route][outcome]++;
  if (outcome === 'method_not_allowed') response.setHeader('Allow', methodOf(route));
  response.writeHead(STATUS[outcome], HEADERS).end(JSON.stringify(body));
}

/** Node's own answers to broken and slow requests would be neither JSON nor marked no-store. */
function answerBroken(context: Context, error: NodeJS.ErrnoException, socket: Duplex): void {
  if (socket.writable && socket.writableLength === 0) {
    const outcome = error.code === 'ERR_HTTP_REQUEST_TIMEOUT' ? 'timeout' : 'bad_request';
    const body = JSON.stringify({ error: outcome });
    const headers = Object.entries({
      ...HEADERS,
      Connection: 'close',
      'Content-Length': body.length,
    });
    const status = `HTTP/1.1 ${STATUS[outcome]} ${STATUS_CODES[STATUS[outcome]] ?? ''}`;
    context.counts.other[outcome]++;
    socket.write([status, ...headers.map((header) => header.join(': ')), '', body].join('\r\n'));
  }
  socket.destroy();
}

export function createPresenceServer(context: Context): Server {
  const { settings } = context;
  const limiter = new ConnectionLimiter();
  const listener = (request: IncomingMessage, response: ServerResponse): void =>
    void serve(context, request, response);
  return createHttpServer(MAX_CONNECTIONS, timeoutMsOf(settings), listener)
    .on('checkExpectation', listener)
    .on('clientError', (error, socket) => answerBroken(context, error, socket))
    .on('connection', (socket: Socket) => {
      const ip = canonicalIp(socket.remoteAddress ?? '0.0.0.0');
      if (inRanges(settings.trusted_proxies, ip)) return;
      const address = addressOf(ip);
      const isDenied = inRanges(settings.denied_addresses, ip);
      if (isDenied || !limiter.acquire(address, MAX_CONNECTIONS_PER_ADDRESS)) socket.destroy();
      else socket.on('close', () => limiter.release(address));
    });
}

import { STATUS_CODES, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { addressOf, canonicalIp } from '../../net/address.js';
import { senderOf } from '../../net/forwarded.js';
import { createHttpServer } from '../../net/http.js';
import type { ShareKey } from '../../net/shares.js';
import { pause } from '../../util/clock.js';
import { PresenceConnections } from './connections.js';
import type { Host } from '../service.js';
import type { PresenceApi, Result } from './api.js';
import { STATUS, type Outcome, type Route } from './outcomes.js';
import { readBody } from './body.js';
import { type Settings } from './settings.js';
import { parseBody } from './validate.js';

/** An upper bound on a response's status line and headers, for counting traffic. */
const HEADER_BYTES = 256;
const MAX_BODY_BYTES = { post: 8192, lookup: 1024 };
const HEADERS = { 'Cache-Control': 'no-store', 'Content-Type': 'application/json' };

interface Context {
  readonly host: Host;
  readonly settings: Settings;
  readonly api: PresenceApi;
  readonly counts: Record<Route, Record<Outcome, number>>;
}

interface ServerContext extends Context {
  readonly connections: PresenceConnections;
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

interface Sender {
  readonly ip: string;
  readonly share: ShareKey;
}

async function decide(
  context: Context,
  request: IncomingMessage,
  route: Route,
  { ip, share }: Sender,
): Promise<Result> {
  const { host, api } = context;
  const { method, url = '' } = request;
  if (!host.server.access.allows(ip)) return 'denied';
  if (route === 'other') return 'not_found';
  if (method !== methodOf(route)) return 'method_not_allowed';
  const limit = route === 'post' ? 'postsByAddress' : 'lookups';
  if (!api.allows(limit, addressOf(ip))) return 'rate_limited';
  if (route !== 'post' && url.includes('?')) return 'query_not_allowed';
  if (route === 'get') return api.lookUp(url.slice(url.lastIndexOf('/') + 1));

  const bytes = await readBody(request, MAX_BODY_BYTES[route]);
  const body = bytes ? parseBody(bytes) : 'body_too_large';
  if (typeof body === 'string') return body;
  // Verifying a post's signature is slow, so it goes through the same scheduler as registrations.
  return route === 'post'
    ? host.server.scheduler.run(host.clock, () => api.post(body, share))
    : api.lookUp(body.id);
}

function encode(route: Route, result: Result): string {
  if (typeof result !== 'string') return JSON.stringify(result);
  return JSON.stringify(route === 'post' ? { ok: false, error: result } : { error: result });
}

/** Counts the response against the sender's traffic. A found record may be delayed, or refused if over quota. */
async function meter(
  { host }: Context,
  route: Route,
  result: Result,
  share: ShareKey,
): Promise<Result> {
  const { replies } = host.server;
  if (typeof result === 'object' && 'blob' in result) {
    const delayMs = replies.admit(share, HEADER_BYTES + encode(route, result).length);
    if (delayMs !== 'quota') {
      if (delayMs > 0) await pause(host.clock, delayMs);
      return result;
    }
    result = 'rate_limited';
  }
  replies.charge(share, HEADER_BYTES + encode(route, result).length);
  return result;
}

async function serve(
  context: ServerContext,
  sender: Sender,
  request: IncomingMessage,
  response: ServerResponse,
) {
  const { host, counts } = context;
  const route = routeOf(request.url?.replace(/\?.*/s, '') ?? '');
  const decided = await decide(context, request, route, sender).catch((error: unknown): Result => {
    host.activity.failed('presence', error);
    return route === 'post' ? 'store_failed' : 'read_failed';
  });
  const result = await meter(context, route, decided, sender.share);
  const outcome = typeof result === 'string' ? result : 'ok';
  const body = encode(route, result);
  counts[route][outcome]++;
  if (outcome === 'method_not_allowed') response.setHeader('Allow', methodOf(route));
  if (!context.connections.spend(request.socket, HEADER_BYTES + body.length)) response.destroy();
  else response.writeHead(STATUS[outcome], HEADERS).end(body);
}

/** Node's own answers to broken and slow requests would be neither JSON nor marked no-store. */
function answerBroken(
  context: ServerContext,
  error: NodeJS.ErrnoException,
  socket: Socket,
  share: ShareKey,
): void {
  const { replies } = context.host.server;
  const mayAnswer = socket.writable && socket.writableLength === 0 && !replies.isFlooding(share);
  if (mayAnswer && context.connections.spend(socket, HEADER_BYTES)) {
    replies.charge(share, HEADER_BYTES);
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

export function createPresenceServer(parts: Context): Server {
  const { host, settings } = parts;
  const connections = new PresenceConnections(host, settings);
  const context = { ...parts, connections };
  const listener = (request: IncomingMessage, response: ServerResponse): void => {
    const ip = senderOf(request, settings.trusted_proxies);
    const sender = { ip, share: connections.identify(request.socket, ip) };
    // Behind a proxy the client's address is first known here, so repeat the check made on accept.
    if (host.server.replies.refusalAtAccept(sender.share)) response.destroy();
    else void serve(context, sender, request, response);
  };
  return createHttpServer(timeoutMsOf(settings), listener)
    .on('checkExpectation', listener)
    .on('connection', (socket: Socket) => connections.accept(socket))
    .on('clientError', (error, socket: Socket) => {
      const ip = canonicalIp(socket.remoteAddress ?? '0.0.0.0');
      answerBroken(context, error, socket, connections.identify(socket, ip));
    });
}

// Answers the HTTP request with which a WebSocket opens, on sockets that another listener has accepted.
import { STATUS_CODES, createServer, type IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { isPublicIp } from '../address.js';
import { senderBehind } from '../forwarded.js';
import { inRanges } from '../ranges.js';
import type { Conn } from './conn.js';
import { layeredOn } from './tcp.js';
import type { WebSocketOptions } from './websocket.js';

const MAX_HEADER_BYTES = 8192;
/** Node silently drops the headers after its own, higher limit, and a proxy's may be among them. */
const MAX_HEADERS = 200;
const PING_AFTER_MS = 25_000;
const NOT_A_PAGE =
  'This is a Nodera relay. It takes only WebSockets with the subprotocol nodera.1.';
const NO_PAGES = 'Web pages may not use this relay.';
const UNTRUSTED = "The reverse proxy's address is not in this relay's websocket_proxies.";

export interface Upgrade extends Pick<WebSocketOptions, 'moved'> {
  /** The addresses whose X-Forwarded-For is believed. */
  readonly proxies: readonly string[];
  /** The connection is then closed. */
  refused(reason: 'malformed' | 'too-large' | 'denied'): void;
  opened(conn: Conn): void;
}

/** The connections whose request has not been answered. */
const waiting = new WeakMap<Duplex, { readonly carrier: Conn; readonly upgrade: Upgrade }>();

const server = createServer({ maxHeaderSize: MAX_HEADER_BYTES, requireHostHeader: false })
  .on('upgrade', (request, _socket, head: Buffer) => void answer(request, head))
  .on('clientError', (error: NodeJS.ErrnoException, socket) => {
    refuse(socket, error.code === 'HPE_HEADER_OVERFLOW' ? 'too-large' : 'malformed');
  });
for (const event of ['request', 'checkContinue', 'checkExpectation', 'connect'])
  server.on(event, (request: IncomingMessage) => void answer(request));

/** Reads a request from `carrier`. The caller limits how long that may take. */
export function acceptWebSocket(carrier: Conn, upgrade: Upgrade): void {
  waiting.set(carrier.stream, { carrier, upgrade });
  server.emit('connection', carrier.stream);
  carrier.stream.resume();
}

/** `head` is what follows a request for an upgrade, and is absent for any other request. */
async function answer(request: IncomingMessage, head?: Buffer): Promise<void> {
  const { socket, headers } = request;
  const { carrier, upgrade } = waiting.get(socket) ?? {};
  if (!carrier || !upgrade) return;
  const ip = carrier.remote.host;
  const isTrusted = inRanges(upgrade.proxies, ip);
  const isForwarded = headers['x-forwarded-for'] !== undefined;
  if (request.rawHeaders.length > 2 * MAX_HEADERS) refuse(socket, 'too-large');
  else if (headers.origin !== undefined) refuse(socket, 'denied', NO_PAGES);
  // Otherwise every peer behind that proxy would silently count as one address.
  else if (isForwarded && !isTrusted && !isPublicIp(ip)) refuse(socket, 'denied', UNTRUSTED);
  else if (!head) refuse(socket, 'malformed');
  if (!head || !waiting.has(socket)) return;

  const { WebSocketServer } = await import('ws');
  const { LIBRARY_OPTIONS, SUBPROTOCOL, webSocketConn } = await import('./websocket.js');
  if (!headers['sec-websocket-protocol']?.split(/\s*,\s*/).includes(SUBPROTOCOL)) {
    refuse(socket, 'malformed');
    return;
  }
  const host = senderBehind(ip, headers, upgrade.proxies);
  const forwarded = isTrusted ? layeredOn(carrier, { remote: { host, port: 0 } }) : carrier;
  const options = { ...LIBRARY_OPTIONS, noServer: true, clientTracking: false };
  new WebSocketServer({ ...options, handleProtocols: () => SUBPROTOCOL })
    .on('wsClientError', () => refuse(socket, 'malformed'))
    .handleUpgrade(request, socket, head, (webSocket) => {
      waiting.delete(socket);
      const terms = { ...upgrade, unbuffered: true, pingAfterMs: PING_AFTER_MS };
      upgrade.opened(webSocketConn(webSocket, forwarded, terms));
    });
}

/** A stranger on the plain port is told nothing, unless the request is `forbidden`. */
function refuse(
  socket: Duplex,
  reason: Parameters<Upgrade['refused']>[0],
  forbidden?: string,
): void {
  const { carrier, upgrade } = waiting.get(socket) ?? {};
  if (!carrier || !upgrade) return;
  waiting.delete(socket);
  upgrade.refused(reason);
  const mayExplain = carrier.transport === 'wss' || inRanges(upgrade.proxies, carrier.remote.host);
  if (!socket.writable || !(forbidden ?? mayExplain)) {
    socket.destroy();
    return;
  }
  const [status, body] = forbidden ? [403, `${forbidden}\n`] : [426, `${NOT_A_PAGE}\n`];
  const lines = [
    `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}`,
    'Connection: close',
    'Content-Type: text/plain',
    `Content-Length: ${body.length}`,
  ];
  socket.end(`${lines.join('\r\n')}\r\n\r\n${body}`, () => socket.destroy());
}

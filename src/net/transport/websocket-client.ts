import { STATUS_CODES, type IncomingMessage } from 'node:http';
import type { createConnection } from 'node:net';
import { WebSocket } from 'ws';
import { formatEndpoint } from '../endpoint.js';
import type { Conn, ConnOptions } from './conn.js';
import { failure } from './failures.js';
import { formatRoute, type Route } from './route.js';
import { LIBRARY_OPTIONS, SUBPROTOCOL, webSocketConn } from './websocket.js';

/** Longer than a daemon waits, so a client pings only if the daemon's ping has not come. */
const PING_AFTER_MS = 35_000;

/**
 * A mask keeps chosen bytes from fooling a cache that reads the connection, which none can inside TLS.
 * The library skips a mask of zeros at both ends. Any other costs each of them about 2 ms a megabyte.
 */
const zeroMask = (mask: Buffer): void => void mask.fill(0);

/** Opens a WebSocket on `carrier`, which already leads to the route's host. */
export function connectWebSocket(carrier: Conn, route: Route, { unbuffered = false }: ConnOptions) {
  return new Promise<Conn>((resolve, reject) => {
    const fail = (error: unknown): void =>
      reject(failure('EUPGRADE', `no WebSocket opens at ${formatEndpoint(route)}`, error));
    if (!carrier.stream.readable) {
      fail('it hung up');
      return;
    }
    const webSocket = new WebSocket(formatRoute(route), SUBPROTOCOL, {
      ...LIBRARY_OPTIONS,
      ...(carrier.transport === 'wss' && { generateMask: zeroMask }),
      createConnection: (() => carrier.stream) as unknown as typeof createConnection,
    });
    webSocket.on('error', fail).on('open', () => {
      resolve(webSocketConn(webSocket, carrier, { unbuffered, pingAfterMs: PING_AFTER_MS }));
    });
    webSocket.on('unexpected-response', (_request, response) => {
      void refusalIn(response).then(reject);
    });
  });
}

/** A daemon gives its reason as one line of plain text. Any other body is left unread. */
async function refusalIn(response: IncomingMessage): Promise<Error> {
  const { statusCode: status = 0, headers } = response;
  const isLine =
    headers['content-type'] === 'text/plain' && Number(headers['content-length']) < 300;
  const body = isLine ? await response.toArray().catch(() => []) : [];
  const line = body.join('').replace(/[^ -~]/g, '');
  const text = `it answered ${status} ${STATUS_CODES[status] ?? ''}`.trim();
  return Object.assign(failure('EUPGRADE', text, line || undefined), { status });
}

import { createServer, type RequestListener, type Server } from 'node:http';
import type { Socket } from 'node:net';
import { systemClock } from '../util/clock.js';
import { ignore } from '../util/errors.js';
import { WireError, tryDecode } from '../wire/rules.js';
import { awaitHeader, readProxyHeader } from './transport/proxy-header.js';

/** Node buffers a response for each pipelined request, so a connection may make only a few. */
const MAX_REQUESTS_PER_SOCKET = 16;

/** An HTTP server that disconnects slow and idle clients. */
export function createHttpServer(timeoutMs: number, listener: RequestListener): Server {
  const limits = {
    requireHostHeader: false,
    maxHeaderSize: 8192,
    connectionsCheckingInterval: 500,
  };
  const server = createServer(limits, listener);
  server.maxRequestsPerSocket = MAX_REQUESTS_PER_SOCKET;
  setHttpTimeout(server, timeoutMs);
  server.on('dropRequest', (_request, socket) => socket.destroy());
  // A failed accept loses one client. A failed listen is reported by `listen`.
  return server.on('error', ignore);
}

export function setHttpTimeout(server: Server, timeoutMs: number): void {
  server.headersTimeout = server.requestTimeout = timeoutMs;
  // `timeout` drops a client that stops reading. It is longer, so that a slow request gets its 408.
  server.timeout = timeoutMs + 1000;
}

export function closeHttpServer(server: Server): void {
  server.close().closeAllConnections();
}

/** Lets connections open with a PROXY header, as some balancers' health checks do. It is discarded. */
export function skipProxyHeaders(server: Server, timeoutMs: number): void {
  const [serveHttp] = server.listeners('connection');
  server.removeAllListeners('connection').on('connection', (socket: Socket) => {
    awaitHeader(socket.on('error', ignore), {
      clock: systemClock,
      timeoutMs,
      read(bytes) {
        const header = tryDecode(() => readProxyHeader(bytes));
        return header instanceof WireError ? { length: 0 } : header;
      },
      opened(_header, rest) {
        socket.pause().unshift(rest);
        serveHttp?.call(server, socket);
        socket.resume();
      },
      refused: ignore,
    });
  });
}

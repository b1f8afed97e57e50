import { createServer, type RequestListener, type Server } from 'node:http';
import { ignore } from './errors.js';

/** Node holds an answer for each pipelined request, so the requests of a connection are few. */
const MAX_REQUESTS_PER_SOCKET = 16;

/** An HTTP server on which a slow or idle client soon loses its place. */
export function createHttpServer(
  maxConnections: number,
  timeoutMs: number,
  listener: RequestListener,
): Server {
  const limits = {
    requireHostHeader: false,
    maxHeaderSize: 8192,
    headersTimeout: timeoutMs,
    requestTimeout: timeoutMs,
    connectionsCheckingInterval: 500,
  };
  const server = createServer(limits, listener);
  server.maxConnections = maxConnections;
  server.maxRequestsPerSocket = MAX_REQUESTS_PER_SOCKET;
  // For a client that stops reading. It follows the request timeout, whose 408 says more.
  server.timeout = timeoutMs + 1000;
  server.on('dropRequest', (_request, socket) => socket.destroy());
  // A failed accept loses one client. A failed listen is reported by `listen`.
  return server.on('error', ignore);
}

export function closeHttpServer(server: Server): void {
  server.close().closeAllConnections();
}

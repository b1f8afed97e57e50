import { createServer, type RequestListener, type Server } from 'node:http';
import type { Socket } from 'node:net';
import { ignore } from '../util/errors.js';
import { WireError, tryDecode } from '../wire/rules.js';
import { readProxyHeader } from './proxy-header.js';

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
  // This one drops a client that stops reading. It is longer, so that a slow request gets its 408.
  server.timeout = timeoutMs + 1000;
}

export function closeHttpServer(server: Server): void {
  server.close().closeAllConnections();
}

/** Lets connections open with a PROXY header, as some balancers' health checks do. It is discarded. */
export function skipProxyHeaders(server: Server, timeoutMs: number): void {
  const [serveHttp] = server.listeners('connection');
  server.removeAllListeners('connection').on('connection', (socket: Socket) => {
    let bytes = Buffer.alloc(0);
    const timeout = setTimeout(() => socket.destroy(), timeoutMs);
    const onEnd = (): void => void socket.destroy();
    const onData = (chunk: Buffer): void => {
      bytes = Buffer.concat([bytes, chunk]);
      const header = tryDecode(() => readProxyHeader(bytes));
      if (!header) return;
      clearTimeout(timeout);
      socket.pause().off('data', onData).off('end', onEnd);
      socket.unshift(header instanceof WireError ? bytes : bytes.subarray(header.length));
      serveHttp?.call(server, socket);
      socket.resume();
    };
    socket.on('data', onData).on('end', onEnd).on('error', ignore);
    socket.on('close', () => clearTimeout(timeout));
  });
}

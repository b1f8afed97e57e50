import { createServer, type Socket } from 'node:net';
import { ignore } from '../../util/errors.js';
import { canonicalIp } from '../address.js';
import { requireEndpoint, type Endpoint } from '../endpoint.js';
import type { Conn, ConnOptions, Transport } from './conn.js';
import { dial } from './dial.js';
import { bind } from './listen.js';

/** After this much silence the kernel probes the peer, and gives up on it about 10 s later. */
const KEEPALIVE_MS = 30_000;

const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true };

/** A higher `highWaterMark` would let a peer queue thousands of one-byte chunks, at hundreds of bytes each. */
export const socketOptions = ({ unbuffered }: ConnOptions) =>
  unbuffered ? { ...SOCKET_OPTIONS, highWaterMark: 1 } : SOCKET_OPTIONS;

const endpointOf = (ip = '0.0.0.0', port = 0): Endpoint => ({ host: canonicalIp(ip), port });

/** Closes a socket, and makes the kernel drop what it has queued. */
export function reset(socket: Socket): void {
  // libuv cannot reset a socket while it is being shut down, and Node would then leak it.
  const isShuttingDown =
    socket.writableEnded && !socket.writableFinished && socket.writableLength === 0;
  if (isShuttingDown || socket.destroyed) socket.destroy();
  else socket.resetAndDestroy();
}

class TcpConn implements Conn {
  readonly stream: Socket;
  readonly socket: Socket;
  readonly remote: Endpoint;

  constructor(socket: Socket) {
    this.stream = this.socket = socket;
    this.remote = endpointOf(socket.remoteAddress, socket.remotePort);
  }

  get local(): Endpoint {
    return endpointOf(this.socket.localAddress, this.socket.localPort);
  }

  keepAlive(): void {
    this.socket.setKeepAlive(true, KEEPALIVE_MS);
  }

  /** libuv may report a reset just after data as a normal end. An empty write fails only after a reset. */
  confirmEnd(): void {
    if (this.socket.writable) this.socket.write('');
  }

  reset(): void {
    reset(this.socket);
  }
}

export const tcp: Transport = {
  async dial(route, options) {
    const socket = await dial(requireEndpoint(route), { ...options, ...socketOptions(options) });
    return new TcpConn(socket.setKeepAlive(true, KEEPALIVE_MS));
  },

  async listen({ accept, failed, host, port, ipv6Only, ...options }) {
    const server = createServer(socketOptions(options), (socket) => {
      socket.on('error', ignore);
      // A socket has no address if its peer reset it before it was accepted.
      if (socket.remoteAddress === undefined) socket.destroy();
      else accept(new TcpConn(socket));
    });
    const address = await bind(server, { host, port, ipv6Only });
    server.on('error', failed);
    return { address, close: () => server.close() };
  },
};

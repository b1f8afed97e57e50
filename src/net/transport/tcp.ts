import { createServer, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { ignore } from '../../util/errors.js';
import { canonicalIp } from '../address.js';
import type { Endpoint } from '../endpoint.js';
import { KEEPALIVE_MS } from '../packet-meter.js';
import type { Conn, ConnOptions, DialOptions, Transport } from './conn.js';
import { dial } from './dial.js';
import { bind } from './listen.js';

const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true };

/** A higher `highWaterMark` would let a peer queue thousands of one-byte chunks, at hundreds of bytes each. */
export const socketOptions = ({ unbuffered }: ConnOptions) =>
  unbuffered ? { ...SOCKET_OPTIONS, highWaterMark: 1 } : SOCKET_OPTIONS;

const endpointOf = (ip = '0.0.0.0', port = 0): Endpoint => ({ host: canonicalIp(ip), port });

export type Resettable = Duplex & { resetAndDestroy(): unknown };

/** libuv cannot reset a socket while it is being shut down, and Node would then leak it. */
export const isShuttingDown = (socket: Duplex): boolean =>
  socket.writableEnded && !socket.writableFinished && socket.writableLength === 0;

/** Closes a socket, and makes the kernel drop what it has queued. */
export function reset(socket: Resettable): void {
  if (isShuttingDown(socket) || socket.destroyed) socket.destroy();
  else socket.resetAndDestroy();
}

class TcpConn implements Conn {
  readonly transport = 'tcp';
  readonly stream: Socket;
  readonly socket: Socket;
  readonly remote: Endpoint;
  meter: Conn['meter'];

  constructor(socket: Socket) {
    this.stream = this.socket = socket;
    this.remote = endpointOf(socket.remoteAddress, socket.remotePort);
  }

  get local(): Endpoint {
    return endpointOf(this.socket.localAddress, this.socket.localPort);
  }

  keepAlive(): void {
    this.socket.setKeepAlive(true, KEEPALIVE_MS);
    if (this.meter) this.meter.hasKeepalive = true;
  }

  /** libuv may report a reset just after data as a normal end. An empty write fails only after a reset. */
  confirmEnd(): void {
    if (this.socket.writable) this.socket.write('');
  }

  reset(): void {
    reset(this.socket);
  }
}

/** Returns a connection that is `conn`, but for the given parts. */
export const layeredOn = (conn: Conn, parts: Partial<Conn>): Conn => ({
  stream: conn.stream,
  socket: conn.socket,
  meter: conn.meter,
  transport: conn.transport,
  certificateEndsMs: conn.certificateEndsMs,
  remote: conn.remote,
  local: conn.local,
  keepAlive: () => conn.keepAlive(),
  confirmEnd: () => conn.confirmEnd(),
  reset: () => conn.reset(),
  ...parts,
});

export async function dialTcp(endpoint: Endpoint, options: DialOptions): Promise<Conn> {
  const socket = await dial(endpoint, { ...options, ...socketOptions(options) });
  return new TcpConn(socket.setKeepAlive(true, KEEPALIVE_MS));
}

export const listenTcp: Transport['listen'] = async (options) => {
  const { accept, failed, host, port, ipv6Only } = options;
  const server = createServer(socketOptions(options), (socket) => {
    socket.on('error', ignore);
    // A socket has no address if its peer reset it before it was accepted.
    if (socket.remoteAddress === undefined) socket.destroy();
    else accept(new TcpConn(socket));
  });
  const address = await bind(server, { host, port, ipv6Only });
  server.on('error', failed);
  return { address, close: () => server.close() };
};

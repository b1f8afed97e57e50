import { createServer, type Socket } from 'node:net';
import { canonicalIp } from '../base/address.js';
import { Deadlines } from '../base/deadlines.js';
import type { Endpoint } from '../base/endpoint.js';
import { ignore } from '../base/errors.js';
import { listen } from '../base/listen.js';
import { inRanges } from '../base/ranges.js';
import { Connection, type Shared } from './connection.js';
import { Requests, type RequestParts } from './requests.js';

/**
 * With a mark of one byte, a paused socket buffers a single read. A higher one would let a peer
 * fill it with thousands of one-byte chunks, each costing hundreds of bytes.
 */
const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true, highWaterMark: 1 };

/** The listener, and every socket that it has accepted and not yet closed. */
export class Server {
  /** Where it listens, once it does. */
  address: Endpoint = { host: '', port: 0 };
  readonly #shared: Shared;
  readonly #sockets = new Set<Socket>();
  readonly #listener = createServer(SOCKET_OPTIONS, (socket) => this.#accept(socket));

  constructor(parts: RequestParts) {
    this.#shared = {
      ...parts,
      requests: new Requests(parts),
      timeouts: new Deadlines<Connection>(parts.clock, (late) => late.timeOut()),
    };
  }

  get connections(): number {
    return this.#sockets.size;
  }

  /** Whether all that was written to closing sockets has been handed to the kernel. */
  get flushed(): boolean {
    return [...this.#sockets].every((socket) => !socket.writableEnded || socket.writableFinished);
  }

  async listen(address: Endpoint): Promise<void> {
    this.address = await listen(this.#listener, address, 'bind_addr');
    this.#listener.on('error', (error) => this.#shared.reporter.failed('accept', error));
  }

  close(): void {
    this.#listener.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #accept(socket: Socket): void {
    socket.on('error', ignore);
    const { remoteAddress, remotePort } = socket;
    if (remoteAddress === undefined || remotePort === undefined) {
      // Reset before its address could be read.
      socket.destroy();
      return;
    }
    const remote = { host: canonicalIp(remoteAddress), port: remotePort };
    if (inRanges(this.#shared.limits.denied_addresses, remote.host)) {
      this.#shared.reporter.refused('denied', remote.host);
      socket.destroy();
      return;
    }
    const connection = new Connection(socket, remote, this.#shared);
    this.#sockets.add(socket);
    socket.on('close', () => {
      this.#sockets.delete(socket);
      connection.close();
    });
  }
}

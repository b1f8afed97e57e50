import { createServer, type Socket } from 'node:net';
import { addressOf, canonicalIp } from '../base/address.js';
import { BufferLimit } from '../base/buffer-limit.js';
import { Deadlines } from '../base/deadlines.js';
import { Door } from '../base/door.js';
import type { Endpoint } from '../base/endpoint.js';
import { ignore } from '../base/errors.js';
import { listen } from '../base/listen.js';
import { Connection, type Shared } from './connection.js';
import { Requests, type RequestParts } from './requests.js';
import { Turns } from '../base/turns.js';

/**
 * With a mark of one byte, a paused socket buffers a single read. A higher one would let a peer
 * fill it with thousands of one-byte chunks, each costing hundreds of bytes. It also makes every
 * stalled write end in a `drain` event, which connections and circuits rely on.
 */
const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true, highWaterMark: 1 };

/** Half-read frames, unread replies and the early bytes of waiting calls, all together. */
export const MAX_REQUEST_BUFFER_BYTES = 64 * 1024 * 1024;

/** The listener. It counts each socket until that closes, whoever owns it by then. */
export class Server {
  /** Where it listens, once it does. */
  address: Endpoint = { host: '', port: 0 };
  readonly #shared: Shared;
  readonly #door: Door;
  readonly #descriptors: number;
  #connections = 0;
  readonly #listener = createServer(SOCKET_OPTIONS, (socket) => this.#accept(socket));

  constructor(parts: RequestParts, descriptors: number) {
    this.#door = new Door(parts.limits, () => parts.limits.max_connections_per_ip);
    this.#descriptors = descriptors;
    this.#shared = {
      ...parts,
      requests: new Requests(parts),
      turns: new Turns(parts.relay.circuits),
      buffers: new BufferLimit(MAX_REQUEST_BUFFER_BYTES, (socket) =>
        parts.reporter.refused('buffer-limit', socket.remoteAddress ?? ''),
      ),
      timeouts: new Deadlines<Connection>(parts.clock, (late) => late.timeOut()),
    };
  }

  get connections(): number {
    return this.#connections;
  }

  get maxConnections(): number {
    return Math.min(this.#shared.limits.max_connections, this.#descriptors);
  }

  get sizes(): Record<'addresses' | 'quotaWindows' | 'requestBufferBytes', number> {
    const { requests, buffers } = this.#shared;
    return {
      addresses: this.#door.addresses,
      quotaWindows: requests.quotaWindows,
      requestBufferBytes: buffers.totalBytes,
    };
  }

  async listen(address: Endpoint): Promise<void> {
    this.address = await listen(this.#listener, address, 'bind_addr');
    this.#listener.on('error', (error) => this.#shared.reporter.failed('accept', error));
  }

  close(): void {
    this.#listener.close();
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
    const address = addressOf(remote.host);
    const isFull = this.#connections >= this.maxConnections;
    const refusal = isFull ? 'connection-limit' : this.#door.enter(remote.host, address);
    if (refusal) {
      this.#shared.reporter.refused(refusal, remote.host);
      socket.destroy();
      return;
    }
    const connection = new Connection(socket, remote, address, this.#shared);
    this.#connections++;
    socket.on('close', () => {
      this.#connections--;
      this.#door.leave(address);
      this.#shared.buffers.hold(socket, 0);
      connection.close();
    });
  }
}

import { createServer, type Socket } from 'node:net';
import { addressOf, canonicalIp } from '../base/address.js';
import { BufferLimit } from '../base/buffer-limit.js';
import { Deadlines } from '../base/deadlines.js';
import { Door } from '../base/door.js';
import type { Endpoint } from '../base/endpoint.js';
import { ignore } from '../base/errors.js';
import { listen } from '../base/listen.js';
import { inRanges } from '../base/ranges.js';
import type { Refusal } from '../base/reasons.js';
import { CIRCUIT_SOCKET } from '../base/sockets.js';
import { Turns } from '../base/turns.js';
import { isAllowed } from '../wire/ids.js';
import { Connection, type Ends, type Shared } from './connection.js';
import { awaitProxyHeader } from './proxied.js';
import { Requests, type RequestParts } from './requests.js';

/** Half-read frames, unread replies and the early bytes of waiting calls, all together. */
const MAX_REQUEST_BUFFER_BYTES = 64 * 1024 * 1024;

/** The listener. It counts each socket until that closes, whoever owns it by then. */
export class Server {
  /** Where it listens, once it does. */
  address: Endpoint = { host: '', port: 0 };
  readonly #shared: Shared;
  readonly #descriptors: number;
  #connections = 0;
  readonly #listener = createServer(CIRCUIT_SOCKET, (socket) => this.#accept(socket));

  constructor(parts: RequestParts, descriptors: number) {
    this.#descriptors = descriptors;
    this.#shared = {
      ...parts,
      door: new Door(parts.limits, () => parts.limits.max_connections_per_ip),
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
    const { door, requests, buffers } = this.#shared;
    return {
      addresses: door.addresses,
      quotaWindows: requests.quotaWindows,
      requestBufferBytes: buffers.totalBytes,
    };
  }

  async listen(address: Endpoint): Promise<void> {
    this.address = await listen(this.#listener, address, 'bind_addr');
    this.#listener.on('error', (error) => this.#shared.reporter.failed('accept', error));
  }

  /** Lets go of the reservations that reloaded lists would not have granted. */
  enforceLists(): void {
    const { limits, relay } = this.#shared;
    for (const { holder, namespace } of relay.reservations.all()) {
      const isDenied = inRanges(limits.denied_addresses, holder.remote.host);
      if (isDenied || !isAllowed(limits.allowed_network_ids, namespace)) holder.close();
    }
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
    const { clock, limits, pool } = this.#shared;
    const remote = { host: canonicalIp(remoteAddress), port: remotePort };
    if (this.#connections >= this.maxConnections) {
      this.#turnAway(socket, 'connection-limit', remote);
      return;
    }
    let connection: Connection | undefined;
    this.#connections++;
    socket.on('close', () => {
      this.#connections--;
      this.#shared.buffers.hold(socket, 0);
      connection?.giveUpPlace();
      connection?.close();
    });
    if (!inRanges(limits.proxy_protocol_from, remote.host)) {
      connection = this.#admit(socket, { remote });
      return;
    }
    awaitProxyHeader(socket, {
      clock,
      timeoutMs: limits.request_timeout_seconds * 1000,
      expectsLegs: pool !== undefined,
      opened: (ends, rest) => {
        connection = this.#admit(socket, ends ?? { remote });
        if (rest.length > 0) connection?.resume(rest);
      },
      refused: (reason) => this.#turnAway(socket, reason, remote),
    });
  }

  #admit(socket: Socket, ends: Ends): Connection | undefined {
    const address = addressOf(ends.remote.host);
    const refusal = this.#shared.door.enter(ends.remote.host, address);
    if (!refusal) return new Connection(socket, ends, address, this.#shared);
    this.#turnAway(socket, refusal, ends.remote);
    return undefined;
  }

  #turnAway(socket: Socket, reason: Refusal, { host }: Endpoint): void {
    this.#shared.reporter.refused(reason, host);
    socket.destroy();
  }
}

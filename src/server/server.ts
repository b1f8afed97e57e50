import { createServer, type Socket } from 'node:net';
import { addressOf, canonicalIp } from '../net/address.js';
import { BufferLimit } from '../net/buffer-limit.js';
import { Deadlines } from '../util/deadlines.js';
import { ConnectionLimiter } from '../net/connection-limiter.js';
import type { Endpoint } from '../net/endpoint.js';
import { ignore } from '../util/errors.js';
import { listen } from '../net/listen.js';
import { inRanges } from '../net/ranges.js';
import type { Refusal } from '../wire/reasons.js';
import { CIRCUIT_SOCKET } from '../net/sockets.js';
import { RequestScheduler } from './request-scheduler.js';
import { isAllowed } from '../wire/ids.js';
import { Connection, type Ends, type ConnectionContext } from './connection.js';
import { awaitProxyHeader } from './proxy-handshake.js';
import { Requests, type KindHandler, type RequestContext } from './requests.js';

/** The limit on half-read frames, unread replies and the early bytes of waiting calls together. */
const MAX_REQUEST_BUFFER_BYTES = 64 * 1024 * 1024;

/** Accepts peers' connections. Each socket is counted until it closes, even as a circuit's leg. */
export class Server {
  /** The bound address, once `listen` has resolved. */
  address: Endpoint = { host: '', port: 0 };
  readonly scheduler: RequestScheduler;
  readonly #context: ConnectionContext;
  readonly #requests: Requests;
  readonly #descriptors: number;
  #connections = 0;
  readonly #listener = createServer(CIRCUIT_SOCKET, (socket) => this.#accept(socket));

  constructor(context: RequestContext, descriptors: number) {
    this.#descriptors = descriptors;
    this.scheduler = new RequestScheduler(context.relay.circuits);
    this.#requests = new Requests(context);
    this.#context = {
      ...context,
      limiter: new ConnectionLimiter(),
      requests: this.#requests,
      scheduler: this.scheduler,
      buffers: new BufferLimit(MAX_REQUEST_BUFFER_BYTES, (socket) =>
        context.activity.refused('buffer-limit', socket.remoteAddress ?? ''),
      ),
      timeouts: new Deadlines<Connection>(context.clock, (late) => late.timeOut()),
    };
  }

  get connections(): number {
    return this.#connections;
  }

  get maxConnections(): number {
    return Math.min(this.#context.settings.max_connections, this.#descriptors);
  }

  get sizes() {
    const { limiter, buffers } = this.#context;
    const { quotaWindows } = this.#requests;
    return { addresses: limiter.addresses, quotaWindows, requestBufferBytes: buffers.totalBytes };
  }

  async listen(address: Endpoint): Promise<void> {
    this.address = await listen(this.#listener, address, 'bind_addr');
    this.#listener.on('error', (error) => this.#context.activity.failed('accept', error));
  }

  /** The extension point for a new kind of frame. Such frames need no PROXY header. */
  handleKind(kind: number, handler: KindHandler): void {
    this.#requests.handlers.set(kind, handler);
  }

  /** Closes the reservations that the reloaded address and network lists no longer allow. */
  reload(): void {
    const { settings, relay } = this.#context;
    for (const { holder, namespace } of relay.reservations.all()) {
      const isDenied = inRanges(settings.denied_addresses, holder.remote.host);
      if (isDenied || !isAllowed(settings.allowed_network_ids, namespace)) holder.close();
    }
  }

  stop(): void {
    const { relay, timeouts } = this.#context;
    this.#listener.close();
    relay.closeAll('draining', 'drain-timeout');
    for (const connection of timeouts.all()) connection.close();
  }

  #accept(socket: Socket): void {
    socket.on('error', ignore);
    const { remoteAddress, remotePort } = socket;
    if (remoteAddress === undefined || remotePort === undefined) {
      // The peer reset the connection before its address could be read.
      socket.destroy();
      return;
    }
    const { clock, settings } = this.#context;
    const remote = { host: canonicalIp(remoteAddress), port: remotePort };
    if (this.connections >= this.maxConnections) {
      this.#reject(socket, 'connection-limit', remote);
      return;
    }
    let connection: Connection | undefined;
    this.#connections++;
    socket.on('close', () => {
      this.#connections--;
      this.#context.buffers.hold(socket, 0);
      connection?.releaseSlot();
      connection?.close();
    });
    if (!inRanges(settings.proxy_protocol_from, remote.host)) {
      connection = this.#admit(socket, { remote });
      return;
    }
    awaitProxyHeader(socket, {
      clock,
      timeoutMs: settings.request_timeout_seconds * 1000,
      exemptKinds: this.#requests.handlers,
      opened: (ends, rest) => {
        connection = this.#admit(socket, ends ?? { remote });
        if (rest.length > 0) connection?.resume(rest);
      },
      refused: (reason) => this.#reject(socket, reason, remote),
    });
  }

  #admit(socket: Socket, ends: Ends): Connection | undefined {
    const { settings, limiter } = this.#context;
    const address = addressOf(ends.remote.host);
    const isDenied = inRanges(settings.denied_addresses, ends.remote.host);
    if (!isDenied && limiter.acquire(address, settings.max_connections_per_ip)) {
      return new Connection(socket, ends, address, this.#context);
    }
    this.#reject(socket, isDenied ? 'denied' : 'connection-limit', ends.remote);
    return undefined;
  }

  #reject(socket: Socket, reason: Refusal, { host }: Endpoint): void {
    this.#context.activity.refused(reason, host);
    socket.destroy();
  }
}

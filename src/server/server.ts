import { createServer, type Socket } from 'node:net';
import { addressOf, canonicalIp } from '../net/address.js';
import { ConnectionLimiter, type Payer } from '../net/connection-limiter.js';
import type { Endpoint, Ends } from '../net/endpoint.js';
import { listen } from '../net/listen.js';
import { MemoryGuard } from '../net/memory-guard.js';
import { inRanges } from '../net/ranges.js';
import { shareKeyOf } from '../net/shares.js';
import { CIRCUIT_SOCKET } from '../net/sockets.js';
import { Deadlines } from '../util/deadlines.js';
import { ignore } from '../util/errors.js';
import { LinkedList, type ListNode } from '../util/linked-list.js';
import { isAllowed } from '../wire/ids.js';
import type { Refusal } from '../wire/reasons.js';
import { Connection, type ConnectionContext } from './connection.js';
import { awaitProxyHeader } from './proxy-handshake.js';
import { Quotas } from './quotas.js';
import { Replies } from './replies.js';
import { RequestScheduler } from './request-scheduler.js';
import { Requests, type KindHandler, type RequestContext } from './requests.js';

/** A full table takes this many more sockets from a balancer, since only their headers say who they are. */
const SPARE_PROXY_SOCKETS = 32;

/** Accepts peers' connections. Each socket is counted until it closes, even as a circuit's leg. */
export class Server {
  /** The bound address, once `listen` has resolved. */
  address: Endpoint = { host: '', port: 0 };
  readonly scheduler: RequestScheduler;
  readonly replies: Replies;
  readonly memory: MemoryGuard;
  readonly #context: ConnectionContext;
  readonly #quotas: Quotas;
  readonly #requests: Requests;
  readonly #descriptors: number;
  #connections = 0;
  /** The sockets whose PROXY header has not arrived yet, oldest first. */
  readonly #awaitingHeader = new LinkedList<Socket>();
  readonly #listener = createServer(CIRCUIT_SOCKET, (socket) => this.#accept(socket));

  constructor(core: Omit<RequestContext, 'quotas' | 'replies'>, descriptors: number) {
    const { clock, settings, activity, relay } = core;
    this.#descriptors = descriptors;
    this.scheduler = new RequestScheduler(relay.circuits);
    this.#quotas = new Quotas(clock, settings);
    this.replies = new Replies(this.#quotas, relay);
    this.memory = new MemoryGuard(clock, {
      reset(account) {
        activity.displaced('buffers');
        activity.refused('buffer-limit', account.share);
      },
      failed: (error) => activity.failed('socket-queues', error),
    });
    this.#requests = new Requests({ ...core, quotas: this.#quotas, replies: this.replies });
    this.#context = {
      ...core,
      limiter: new ConnectionLimiter(),
      requests: this.#requests,
      scheduler: this.scheduler,
      replies: this.replies,
      memory: this.memory,
      timeouts: new Deadlines<Connection>(clock, (late) => late.timeOut()),
    };
  }

  get connections(): number {
    return this.#connections;
  }

  get maxConnections(): number {
    return Math.min(this.#context.settings.max_connections, this.#descriptors);
  }

  get sizes() {
    return {
      addresses: this.#context.limiter.addresses,
      quotaWindows: this.#quotas.size,
      bufferBytes: this.memory.heapBytes,
    };
  }

  async listen(address: Endpoint): Promise<void> {
    this.address = await listen(this.#listener, address, 'bind_addr');
    this.memory.port = this.address.port;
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

  closeListener(): void {
    if (this.#listener.listening) this.#listener.close();
  }

  /** Closes the listener, and every connection that is neither reserved nor calling. */
  stopRequests(): void {
    this.closeListener();
    for (const connection of this.#context.timeouts.all()) connection.close();
  }

  stop(): void {
    this.stopRequests();
    this.#context.relay.closeAll('draining', 'drain-timeout');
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
    let connection: Connection | undefined;
    this.#connections++;
    socket.on('close', () => {
      this.#connections--;
      connection?.socketClosed();
    });
    if (!inRanges(settings.proxy_protocol_from, remote.host)) {
      connection = this.#admit(socket, { remote });
      return;
    }
    const awaiting = this.#addAwaitingHeader(socket);
    awaitProxyHeader(socket, {
      clock,
      timeoutMs: settings.request_timeout_seconds * 1000,
      exemptKinds: this.#requests.handlers,
      opened: (ends, rest) => {
        this.#awaitingHeader.delete(awaiting);
        connection = this.#admit(socket, ends ?? { remote });
        if (rest.length > 0) connection?.resume(rest);
      },
      refused: (reason) => this.#reject(socket, reason, remote),
    });
  }

  #addAwaitingHeader(socket: Socket): ListNode<Socket> {
    const waiting = this.#awaitingHeader;
    const room =
      Math.max(0, this.maxConnections - this.#context.limiter.size) + SPARE_PROXY_SOCKETS;
    const node = waiting.add(socket);
    socket.on('close', () => waiting.delete(node));
    for (const oldest of waiting.size > room ? waiting : []) {
      if (oldest.destroyed) continue;
      this.#reject(oldest, 'connection-limit', { host: oldest.remoteAddress ?? '', port: 0 });
      break;
    }
    return node;
  }

  #admit(socket: Socket, ends: Ends): Connection | undefined {
    const address = addressOf(ends.remote.host);
    const payer = { address, share: shareKeyOf(address) };
    const refusal = this.#refusalOf(ends.remote.host, payer);
    if (!refusal) return new Connection(socket, ends, payer, this.#context);
    this.#reject(socket, refusal, ends.remote);
    return undefined;
  }

  #refusalOf(ip: string, { address, share }: Payer): Refusal | undefined {
    const { settings, limiter } = this.#context;
    if (inRanges(settings.denied_addresses, ip)) return 'denied';
    const refusal = this.replies.refusalAtAccept(share);
    if (refusal) return refusal;
    if (!limiter.isBelow(address, settings.max_connections_per_ip)) return 'connection-limit';
    return limiter.makeRoom(share, this.maxConnections) ? undefined : 'connection-limit';
  }

  #reject(socket: Socket, reason: Refusal, { host }: Endpoint): void {
    this.#context.activity.refused(reason, host);
    socket.destroy();
  }
}

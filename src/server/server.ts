import { addressOf, type Address } from '../net/address.js';
import { ConnectionLimiter, type Payer } from '../net/connection-limiter.js';
import { MemoryGuard } from '../net/memory/guard.js';
import { inRanges } from '../net/ranges.js';
import { shareKeyOf } from '../net/shares.js';
import type { Conn, Transport } from '../net/transport/conn.js';
import { awaitHeader, behindProxy } from '../net/transport/proxy-header.js';
import type { Party } from '../relay/interfaces.js';
import { Deadlines } from '../util/deadlines.js';
import { LinkedList, type ListNode } from '../util/linked-list.js';
import { isAllowed } from '../wire/ids.js';
import type { Refusal } from '../wire/reasons.js';
import { Access } from './access.js';
import { Connection, type ConnectionContext } from './connection.js';
import { Listeners } from './listeners.js';
import { readOpening } from './opening.js';
import { Quotas } from './quotas.js';
import { Replies } from './replies.js';
import { RequestScheduler } from './request-scheduler.js';
import { Requests, type KindHandler, type RequestContext } from './requests.js';
import { bindEndpoints } from './settings.js';

/** Sockets that may await a PROXY header beyond the limit. Until it arrives, their address is unknown. */
const SPARE_PROXY_SOCKETS = 32;
/** How long an address outside `allowed_addresses` has to prove that it is another daemon. */
const UNLISTED_MS = 1000;

/** Accepts peers' connections. Each socket is counted until it closes, even as a circuit's leg. */
export class Server {
  readonly listeners = new Listeners();
  readonly access: Access;
  readonly scheduler: RequestScheduler;
  readonly replies: Replies;
  readonly memory: MemoryGuard;
  readonly #context: ConnectionContext;
  readonly #quotas: Quotas;
  readonly #requests: Requests;
  readonly #descriptors: number;
  #connections = 0;
  /** The sockets whose PROXY header has not arrived yet, oldest first. */
  readonly #awaitingHeader = new LinkedList<Conn>();

  constructor(core: Omit<RequestContext, 'quotas' | 'replies'>, descriptors: number) {
    const { clock, settings, activity, relay } = core;
    this.#descriptors = descriptors;
    this.access = new Access(settings);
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

  get connectionsByAddress(): ReadonlyMap<Address, number> {
    return this.#context.limiter.byAddress;
  }

  get maxConnections(): number {
    return Math.min(this.#context.settings.max_connections, this.#descriptors);
  }

  get sizes() {
    return {
      addresses: this.#context.limiter.byAddress.size,
      quotaWindows: this.#quotas.size,
      bufferBytes: this.memory.heapBytes,
    };
  }

  async listen(transport: Transport): Promise<void> {
    const { settings, activity } = this.#context;
    await this.listeners.open(transport, bindEndpoints(settings), {
      accept: (conn) => this.#accept(conn),
      failed: (error) => activity.failed('accept', error),
    });
    for (const { port } of this.listeners.addresses) this.memory.ports.add(port);
  }

  /**
   * The extension point for a new kind of frame. Such frames need no PROXY header, and no place in
   * `allowed_addresses`.
   */
  handleKind(kind: number, handler: KindHandler): void {
    this.#requests.handlers.set(kind, handler);
  }

  /** Ends the circuits and connections of the peers that match, and returns how many of each. */
  kick(matches: (party: Party) => boolean): { circuits: number; connections: number } {
    const { relay, limiter } = this.#context;
    const circuits = relay.circuits.kick(({ caller, host }) => matches(caller) || matches(host));
    const kicked = limiter
      .all()
      .filter((slot) => slot instanceof Connection)
      .filter((connection) => connection.isOpen && matches(connection));
    for (const connection of kicked) connection.close();
    return { circuits, connections: kicked.length };
  }

  /** Disconnects the peers that the reloaded address and network lists no longer allow. */
  reload(): void {
    const { settings, relay } = this.#context;
    this.kick((party) => this.access.excludes(party));
    for (const { holder, namespace } of relay.reservations.all())
      if (!isAllowed(settings.allowed_network_ids, namespace)) holder.close();
  }

  /** Closes the listener, and every connection that is neither reserved nor calling. */
  stopRequests(): void {
    this.listeners.close();
    for (const connection of this.#context.timeouts.all()) connection.close();
  }

  stop(): void {
    this.stopRequests();
    this.#context.relay.closeAll('draining', 'drain-timeout');
  }

  #accept(conn: Conn): void {
    const { clock, settings } = this.#context;
    const { handlers } = this.#requests;
    let connection: Connection | undefined;
    this.#connections++;
    conn.stream.on('close', () => {
      this.#connections--;
      connection?.socketClosed();
    });
    const isProxied = inRanges(settings.proxy_protocol_from, conn.remote.host);
    const mayBeExempt = handlers.size > 0 && this.access.isUnlisted(conn.remote.host);
    if (!isProxied && !mayBeExempt) {
      connection = this.#admit(conn);
      return;
    }
    const awaiting = this.#addAwaitingHeader(conn);
    awaitHeader(conn.stream, {
      clock,
      timeoutMs: isProxied ? settings.request_timeout_seconds * 1000 : UNLISTED_MS,
      read: (bytes) => readOpening(bytes, handlers, mayBeExempt),
      opened: (header, rest) => {
        this.#awaitingHeader.delete(awaiting);
        connection = this.#admit(isProxied ? behindProxy(conn, header) : conn, header.length === 0);
        if (rest.length > 0) connection?.resume(rest);
      },
      refused: (reason) => this.#reject(conn, isProxied ? reason : 'denied'),
    });
  }

  #addAwaitingHeader(conn: Conn): ListNode<Conn> {
    const waiting = this.#awaitingHeader;
    const room =
      Math.max(0, this.maxConnections - this.#context.limiter.size) + SPARE_PROXY_SOCKETS;
    const node = waiting.add(conn);
    conn.stream.on('close', () => waiting.delete(node));
    for (const oldest of waiting.size > room ? waiting : []) {
      if (oldest.stream.destroyed) continue;
      this.#reject(oldest, 'connection-limit');
      break;
    }
    return node;
  }

  #admit(conn: Conn, isExempt = false): Connection | undefined {
    const ip = conn.remote.host;
    const address = addressOf(ip);
    const payer = { address, share: shareKeyOf(address) };
    const isServed = isExempt ? !this.access.isDenied(ip) : this.access.allows(ip);
    const refusal = isServed ? this.#refusalOf(payer) : 'denied';
    if (!refusal) return new Connection(conn, payer, this.#context);
    this.#reject(conn, refusal);
    return undefined;
  }

  #refusalOf({ address, share }: Payer): Refusal | undefined {
    const { settings, limiter } = this.#context;
    const refusal = this.replies.refusalAtAccept(share);
    if (refusal) return refusal;
    if (!limiter.isBelow(address, settings.max_connections_per_ip)) return 'connection-limit';
    return limiter.makeRoom(share, this.maxConnections) ? undefined : 'connection-limit';
  }

  #reject({ stream, remote }: Conn, reason: Refusal): void {
    this.#context.activity.refused(reason, remote.host);
    stream.destroy();
  }
}

import type { Address } from '../net/address.js';
import { ConnectionLimiter } from '../net/connection-limiter.js';
import { MemoryGuard } from '../net/memory/guard.js';
import type { Conn, Transport } from '../net/transport/conn.js';
import type { TransportName } from '../net/transport/route.js';
import type { Party } from '../relay/interfaces.js';
import { total } from '../util/counts.js';
import { Deadlines } from '../util/deadlines.js';
import { countInSlices } from '../util/slices.js';
import { isAllowed } from '../wire/ids.js';
import { Access } from './access.js';
import { Admission } from './admission.js';
import { Connection, type ConnectionContext } from './connection.js';
import { Listeners } from './listeners.js';
import { startMeter } from './metering.js';
import { Quotas } from './quotas.js';
import { Replies } from './replies.js';
import { RequestScheduler } from './request-scheduler.js';
import { Requests, type KindHandler, type RequestContext } from './requests.js';
import { bindEndpoints } from './settings.js';
import { Upgrades } from './upgrades.js';

/** Accepts peers' connections. Each socket is counted until it closes, even as a circuit's leg. */
export class Server {
  readonly listeners = new Listeners();
  readonly access: Access;
  readonly scheduler: RequestScheduler;
  readonly replies: Replies;
  readonly memory: MemoryGuard;
  readonly upgrades: Upgrades;
  /** Resolves once the peers that the last reload excluded are gone. */
  reloaded = Promise.resolve();
  readonly #context: ConnectionContext;
  readonly #quotas: Quotas;
  readonly #requests: Requests;
  readonly #descriptors: number;
  readonly #admission: Admission;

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
    const requestContext = { ...core, quotas: this.#quotas, replies: this.replies };
    this.#requests = new Requests(requestContext);
    this.upgrades = new Upgrades(requestContext);
    this.#context = {
      ...core,
      limiter: new ConnectionLimiter(),
      requests: this.#requests,
      scheduler: this.scheduler,
      replies: this.replies,
      memory: this.memory,
      timeouts: new Deadlines<Connection>(clock, (late) => late.timeOut()),
      upgrade: (connection, input) => this.#admission.upgrade(connection, input),
    };
    this.#admission = new Admission(this.#context, {
      access: this.access,
      upgrades: this.upgrades,
      handlers: this.#requests.handlers,
      maxConnections: () => this.maxConnections,
    });
  }

  get connections(): number {
    return total(this.#admission.sockets);
  }

  get connectionsByTransport(): Readonly<Record<TransportName, number>> {
    return this.#admission.sockets;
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
      transportBytes: this.upgrades.heldBytes,
    };
  }

  async listen(transport: Transport): Promise<void> {
    const { settings, activity } = this.#context;
    await this.listeners.open(transport, bindEndpoints(settings), {
      accept: (conn) => this.#admission.accept(conn),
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

  /** Counts a connection that a service has made for a circuit against the budget. It must be paused. */
  meter(conn: Conn): void {
    startMeter(this.#context, conn);
  }

  /** Ends the circuits and connections of the peers that match, and returns how many of each. */
  async kick(
    matches: (party: Party) => boolean,
  ): Promise<{ circuits: number; connections: number }> {
    const { relay, limiter } = this.#context;
    // Connections go first, because one of them may become a circuit between two slices.
    const connections = await countInSlices(limiter.all(), (slot) => {
      const isKicked = slot instanceof Connection && slot.isOpen && matches(slot);
      if (isKicked) slot.close();
      return isKicked;
    });
    const circuits = await relay.circuits.kick(
      ({ caller, host }) => matches(caller) || matches(host),
    );
    return { circuits, connections };
  }

  /** Disconnects the peers that the reloaded address and network lists no longer allow. */
  reload(): void {
    this.reloaded = this.#disconnectExcluded().catch((error: unknown) =>
      this.#context.activity.failed('reload', error),
    );
  }

  async #disconnectExcluded(): Promise<void> {
    const { settings, relay } = this.#context;
    const unserved = countInSlices(relay.reservations.all(), ({ holder, namespace }) => {
      const isUnserved = !isAllowed(settings.allowed_network_ids, namespace);
      if (isUnserved) holder.close();
      return isUnserved;
    });
    await Promise.all([unserved, this.kick((party) => this.access.excludes(party))]);
  }

  /** Closes the listener, and every connection that is neither reserved nor calling. */
  stopRequests(): void {
    this.listeners.close();
    this.#admission.closeWaiting();
    for (const connection of this.#context.timeouts.all()) connection.close();
  }

  stop(): void {
    this.stopRequests();
    this.#context.relay.closeAll('draining', 'drain-timeout');
  }
}

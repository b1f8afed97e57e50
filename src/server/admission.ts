// Takes each accepted socket through any headers and handshakes, and decides whether it is served.
import { payerAt, type Payer } from '../net/connection-limiter.js';
import { inRanges } from '../net/ranges.js';
import type { Conn } from '../net/transport/conn.js';
import { awaitHeader, behindProxy, type HeaderWait } from '../net/transport/proxy-header.js';
import { TRANSPORTS } from '../net/transport/route.js';
import { zeroes } from '../util/counts.js';
import { LinkedList } from '../util/linked-list.js';
import type { Refusal } from '../wire/reasons.js';
import type { Access } from './access.js';
import { Connection, type ConnectionContext } from './connection.js';
import { startMeter } from './metering.js';
import { readOpening } from './opening.js';
import type { KindHandler } from './requests.js';
import type { Upgrades } from './upgrades.js';

/** Sockets that may await a proxy's header beyond the limit. Until it arrives, their address is unknown. */
const SPARE_PROXY_SOCKETS = 32;
/** How long an address outside `allowed_addresses` has to prove that it is another daemon. */
const UNLISTED_MS = 1000;

export interface AdmissionParts {
  readonly access: Access;
  readonly upgrades: Upgrades;
  /** The kinds of frame that other daemons send. */
  readonly handlers: ReadonlyMap<number, KindHandler>;
  maxConnections(): number;
}

export class Admission {
  /** The open sockets. One counts as TCP until its WebSocket has opened. */
  readonly sockets = zeroes(TRANSPORTS);
  readonly #context: ConnectionContext;
  readonly #parts: AdmissionParts;
  /** The sockets from a proxy whose header has not arrived yet, oldest first. */
  readonly #awaitingHeader = new LinkedList<Conn>();

  constructor(context: ConnectionContext, parts: AdmissionParts) {
    this.#context = context;
    this.#parts = parts;
  }

  accept(conn: Conn): void {
    const { proxy_protocol_from: balancers, websocket_proxies: proxies } = this.#context.settings;
    startMeter(this.#context, conn);
    this.sockets.tcp++;
    conn.stream.on('close', this.#tcpClosed);
    if (inRanges(balancers, conn.remote.host)) this.#readProxyHeader(conn, true);
    else if (inRanges(proxies, conn.remote.host))
      this.#fromReverseProxy(conn, undefined, (input) => this.#direct(conn, input));
    else this.#direct(conn);
  }

  /** The peer's address has passed its checks, and `old` holds its place during the handshakes. */
  upgrade(old: Connection, input: Buffer): void {
    const tcp = old.account.conn;
    this.#upgrade(tcp, input, (conn) => {
      if (!old.isOpen) {
        conn.reset();
        return;
      }
      // A ban or a reload kicks only the connections that it began with, and this would be a new one.
      if (!this.#parts.access.allows(conn.remote.host)) {
        this.#reject(conn, 'denied');
        return;
      }
      this.#serve(conn, old);
      old.retire();
    });
  }

  /** Closes the sockets that are not connections yet. */
  closeWaiting(): void {
    for (const { stream } of this.#awaitingHeader) stream.destroy();
  }

  readonly #tcpClosed = (): void => {
    this.sockets.tcp--;
  };

  #direct(conn: Conn, input?: Buffer): void {
    if (this.#mayBeExempt(conn)) this.#readProxyHeader(conn, false, input);
    else this.#admit(conn, input);
  }

  #mayBeExempt({ remote }: Conn): boolean {
    return this.#parts.handlers.size > 0 && this.#parts.access.isUnlisted(remote.host);
  }

  #readProxyHeader(conn: Conn, isBalanced: boolean, input?: Buffer): void {
    const { settings } = this.#context;
    const needsProof = this.#mayBeExempt(conn);
    const release = this.#addAwaitingHeader(conn);
    awaitHeader(conn.stream, {
      ...this.#headerWait(conn, input),
      ...(!isBalanced && { timeoutMs: UNLISTED_MS, refused: () => this.#reject(conn, 'denied') }),
      read: (bytes) => readOpening(bytes, this.#parts.handlers, needsProof),
      opened: (header, rest) => {
        release();
        const inner = isBalanced ? behindProxy(conn, header) : conn;
        if (
          header.length > 0 &&
          isBalanced &&
          inRanges(settings.websocket_proxies, inner.remote.host)
        )
          this.#fromReverseProxy(inner, rest, (first) => this.#admit(inner, first));
        else this.#admit(inner, rest, header.length === 0);
      },
    });
  }

  /** The peer's address is in the request, so lists and limits apply after it. That address may send frames too. */
  #fromReverseProxy(conn: Conn, input: Buffer | undefined, onFrame: (input: Buffer) => void): void {
    const release = this.#addAwaitingHeader(conn);
    const wait = this.#headerWait(conn, input);
    awaitHeader(conn.stream, {
      ...wait,
      read: () => ({ length: 0 }),
      opened: (_header, first) => {
        if (first.readUInt8() <= 1) {
          release();
          onFrame(first);
        } else if (this.#context.relay.budget.isExhausted) {
          this.#reject(conn, 'budget-exhausted');
        } else {
          const timer = wait.clock.after(wait.timeoutMs, () => wait.refused('request-timeout'));
          conn.stream.once('close', () => timer.cancel());
          this.#upgrade(conn, first, (upgraded) => {
            timer.cancel();
            release();
            this.#admit(upgraded);
          });
        }
      },
    });
  }

  #upgrade(tcp: Conn, input: Buffer, opened: (conn: Conn) => void): void {
    this.#parts.upgrades.start(tcp, input, (conn) => {
      this.sockets.tcp--;
      this.sockets[conn.transport]++;
      tcp.stream.off('close', this.#tcpClosed).on('close', () => this.sockets[conn.transport]--);
      opened(conn);
    });
  }

  #headerWait(conn: Conn, input: Buffer | undefined): Omit<HeaderWait, 'read' | 'opened'> {
    const { clock, settings } = this.#context;
    const timeoutMs = settings.request_timeout_seconds * 1000;
    return { clock, timeoutMs, input, refused: (reason) => this.#reject(conn, reason) };
  }

  /** Returns the function that takes the socket off the list again. */
  #addAwaitingHeader(conn: Conn): () => void {
    const waiting = this.#awaitingHeader;
    const free = Math.max(0, this.#parts.maxConnections() - this.#context.limiter.size);
    const node = waiting.add(conn);
    const release = (): void => waiting.delete(node);
    conn.stream.on('close', release);
    for (const oldest of waiting.size > free + SPARE_PROXY_SOCKETS ? waiting : []) {
      if (oldest.stream.destroyed) continue;
      this.#reject(oldest, 'connection-limit');
      break;
    }
    return release;
  }

  #admit(conn: Conn, input?: Buffer, isExempt = false): void {
    const { access } = this.#parts;
    const ip = conn.remote.host;
    const payer = payerAt(ip);
    const isServed = isExempt ? !access.isDenied(ip) : access.allows(ip);
    const refusal = isServed ? this.#refusalOf(payer) : 'denied';
    if (refusal) this.#reject(conn, refusal);
    else if (input?.length) this.#serve(conn, payer).resume(input);
    else this.#serve(conn, payer);
  }

  #serve(conn: Conn, { address, share }: Payer): Connection {
    return new Connection(conn, { address, share }, this.#context);
  }

  #refusalOf({ address, share }: Payer): Refusal | undefined {
    const { settings, limiter, replies } = this.#context;
    const refusal = replies.refusalAtAccept(share);
    if (refusal) return refusal;
    if (!limiter.isBelow(address, settings.max_connections_per_ip)) return 'connection-limit';
    return limiter.makeRoom(share, this.#parts.maxConnections()) ? undefined : 'connection-limit';
  }

  #reject({ stream, remote, meter }: Conn, reason: Refusal): void {
    if (meter) meter.payer = payerAt(remote.host);
    this.#context.activity.refused(reason, remote.host);
    stream.destroy();
  }
}

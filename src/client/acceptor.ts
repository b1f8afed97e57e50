// What a listening peer does with each connection that reaches it, through a relay or directly.
import type { Duplex } from 'node:stream';
import { payerAt } from '../net/connection-limiter.js';
import { formatEndpoint } from '../net/endpoint.js';
import type { ShareKey } from '../net/shares.js';
import type { Conn, Listener } from '../net/transport/conn.js';
import { freeDescriptors } from '../util/files.js';
import type { NodeId } from '../wire/ids.js';
import { isKeyId, keyIdOf, mayHaveKey } from '../wire/key-id.js';
import type { PeerContext } from './context.js';
import { ProtocolError, StreamError } from './errors.js';
import { handshake, readFrame } from './handshake.js';
import { DirectPort } from './paths/direct-port.js';
import { listenDirect } from './paths/direct-search.js';
import { PendingHandshakes } from './pending-handshakes.js';
import { isOpening } from './stream/encryption.js';
import type { Refusal } from './stream/messages.js';
import type { PathInfo } from './stream/path.js';
import type { Session } from './stream/session.js';
import type { Stream } from './stream/stream.js';
import { StreamTable } from './stream/table.js';

export type Handler<T> = (connection: T, source: NodeId) => unknown;

export interface AcceptOptions {
  /** Also listens on a TCP port, and tells accepted callers this peer's addresses. */
  readonly direct?: boolean;
  /** That port. Default: any free one. */
  readonly port?: number;
  /** Decides on a stream or a channel before the caller is told anything. Default: all are accepted. */
  readonly accept?: (
    source: NodeId,
    token: Buffer,
    call: { readonly channel: boolean },
  ) => boolean | Promise<boolean>;
  /** Default: the peer's. */
  readonly resumeTimeoutMs?: number | undefined;
}

/** A connection that has reached this peer. */
export interface Arrival {
  readonly conn: Conn;
  readonly info: PathInfo;
  /** The source that a circuit's caller gave to the relay. */
  readonly claimed?: NodeId;
}

/**
 * Answers a connection whose first frame opens no stream. It returns undefined if the frame is not its own either.
 * Otherwise it resolves, after its handshake, to the function that hands the connection to the application.
 */
export type OtherProtocol = (
  arrival: Arrival,
  first: Buffer,
  accepts: (source: NodeId) => Promise<boolean>,
) => Promise<() => void> | undefined;

export interface AcceptorOwner {
  readonly onStream: Handler<Stream>;
  readonly other: OtherProtocol | undefined;
  /** The relays at which this peer can be called, best first. */
  relays(): string[];
}

/** A handler that throws or rejects costs that one connection. */
export function handOver<T extends Duplex>(
  context: PeerContext,
  handler: Handler<T>,
  connection: T,
  source: NodeId,
): void {
  new Promise((resolve) => resolve(handler(connection, source))).catch((error: unknown) => {
    connection.destroy();
    context.warn(error);
  });
}

export class Acceptor {
  readonly streams: StreamTable;
  readonly #context: PeerContext;
  readonly #options: AcceptOptions;
  readonly #owner: AcceptorOwner;
  /** They are kept apart, so that a flood of the one kind drops none of the other. */
  readonly #handshakes = { direct: new PendingHandshakes(), relayed: new PendingHandshakes() };
  #listener: Listener | undefined;
  #direct: DirectPort | undefined;
  #isStopped = false;

  constructor(context: PeerContext, options: AcceptOptions, owner: AcceptorOwner) {
    this.#context = context;
    this.#options = options;
    this.#owner = owner;
    this.streams = new StreamTable({
      clock: context.clock,
      encryption: context.encryption(),
      direct: options.direct === true,
      resumeTimeoutMs: options.resumeTimeoutMs,
      relays: () => owner.relays(),
      admit: (...caller) => this.#admit(...caller),
      opened: (session) => this.#opened(session),
    });
  }

  get port(): number | undefined {
    return this.#listener?.address.port;
  }

  async start(): Promise<void> {
    const most = Math.floor((await freeDescriptors()) / 8);
    for (const table of Object.values(this.#handshakes))
      table.capacity = Math.min(table.capacity, most);
    if (!this.#options.direct) return;
    const accept = (conn: Conn): void =>
      this.accept({ conn, info: { direct: true, route: formatEndpoint(conn.remote) } });
    this.#listener = await listenDirect(this.#context, this.#options.port ?? 0, accept);
    this.#direct = new DirectPort(this.#context, this.#listener.address.port, accept);
    if (this.#isStopped) this.#listener.close();
  }

  accept(arrival: Arrival): void {
    const { conn, info, claimed } = arrival;
    const socket = conn.stream;
    const pending = this.#handshakes[info.direct ? 'direct' : 'relayed'];
    // A relay does not tell a caller's address, and limits each address's calls itself.
    pending.add(socket, (claimed as ShareKey | undefined) ?? payerAt(conn.remote.host).share);
    if (this.#isStopped) socket.destroy();
    void this.#answer(arrival, pending)
      .catch((error: unknown) => {
        socket.destroy();
        const isForgery =
          error instanceof StreamError && !['closed', 'denied'].includes(error.reason);
        if (isForgery || (error instanceof ProtocolError && !info.direct))
          this.#context.warn(error);
      })
      .finally(() => pending.delete(socket));
  }

  stop(): void {
    this.#isStopped = true;
    this.#listener?.close();
    this.streams.stop();
    this.#direct?.close();
    for (const table of Object.values(this.#handshakes)) table.destroyAll();
  }

  async #answer(arrival: Arrival, pending: PendingHandshakes): Promise<void> {
    const [socket, info] = [arrival.conn.stream, arrival.info];
    const { clock } = this.#context;
    const first = await handshake(clock, socket, () => readFrame(socket));
    if (isOpening(first, 'call'))
      return handshake(clock, socket, () => this.streams.accept(socket, info));
    const accepts = (source: NodeId) => this.#accepts(source, Buffer.alloc(0), true);
    const deliver = await this.#owner.other?.(arrival, first, accepts);
    if (!deliver) throw new ProtocolError('a caller that does not speak streams was turned away');
    pending.delete(socket);
    deliver();
  }

  async #admit(
    claimed: NodeId,
    publicKey: Buffer,
    token: Buffer,
  ): Promise<{ id: NodeId } | Refusal> {
    const { records } = this.#context;
    const recorded = isKeyId(claimed) ? undefined : await records.keyOfCaller(claimed, publicKey);
    if (!mayHaveKey(claimed, publicKey) || recorded?.equals(publicKey) === false)
      return 'identity-mismatch';
    const id = recorded ? claimed : keyIdOf(publicKey);
    return (await this.#accepts(id, token, false)) ? { id } : 'denied';
  }

  async #accepts(source: NodeId, token: Buffer, channel: boolean): Promise<boolean> {
    try {
      return !this.#options.accept || (await this.#options.accept(source, token, { channel }));
    } catch (error) {
      this.#context.warn(error);
      return false;
    }
  }

  #opened(session: Session): void {
    const { stream } = session;
    session.on('message', (message) => {
      if (message.type === 'addresses' && !this.#isStopped)
        this.#direct?.answer(session, message).catch(this.#context.warn);
    });
    // The handshake is over first, so that a handler which closes the peer does not cut this stream.
    setImmediate(() => {
      if (!stream.destroyed)
        handOver(this.#context, this.#owner.onStream, stream, stream.remote.id);
    });
  }
}

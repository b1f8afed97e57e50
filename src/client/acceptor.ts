// What a listening peer does with each connection that reaches it, through a relay or directly.
import type { Duplex } from 'node:stream';
import { formatEndpoint } from '../net/endpoint.js';
import type { Conn, Listener } from '../net/transport/conn.js';
import type { NodeId } from '../wire/ids.js';
import { isKeyId, keyIdOf, mayHaveKey } from '../wire/key-id.js';
import type { PeerContext } from './context.js';
import { ProtocolError, StreamError } from './errors.js';
import { handshake, readFrame } from './handshake.js';
import { DirectPort } from './paths/direct-port.js';
import { listenDirect } from './paths/direct-search.js';
import { isOpening } from './stream/encryption.js';
import type { Refusal } from './stream/messages.js';
import type { PathInfo } from './stream/path.js';
import type { Session } from './stream/session.js';
import type { Stream } from './stream/stream.js';
import { StreamTable } from './stream/table.js';

/** Past this many unfinished handshakes, the oldest is dropped. */
const MAX_HANDSHAKES = 256;

export type Handler<T> = (connection: T, source: NodeId) => unknown;

export interface AcceptOptions {
  /** Also listens on a TCP port, and tells accepted callers this peer's addresses. */
  readonly direct?: boolean;
  /** That port. Default: any free one. */
  readonly port?: number;
  /** Decides on a stream before the caller is told anything. Default: all are accepted. */
  readonly accept?: (source: NodeId, token: Buffer) => boolean | Promise<boolean>;
}

/**
 * Answers a connection whose first frame opens no stream. It returns undefined if the frame is not its own either.
 * Otherwise it resolves, after its handshake, to the function that hands the connection to the application.
 */
export type OtherProtocol = (
  socket: Duplex,
  first: Buffer,
  claimed?: NodeId,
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
  readonly #handshakes = new Set<Duplex>();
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
      relays: () => owner.relays(),
      admit: (...caller) => this.#admit(...caller),
      opened: (session) => this.#opened(session),
    });
  }

  get port(): number | undefined {
    return this.#listener?.address.port;
  }

  async start(): Promise<void> {
    if (!this.#options.direct) return;
    const accept = ({ stream, remote }: Conn): void =>
      this.accept(stream, { direct: true, route: formatEndpoint(remote) });
    this.#listener = await listenDirect(this.#context, this.#options.port ?? 0, accept);
    this.#direct = new DirectPort(this.#context, this.#listener.address.port, accept);
    if (this.#isStopped) this.#listener.close();
  }

  /** `claimed` is the source that a circuit's caller gave to the relay. */
  accept(socket: Duplex, info: PathInfo, claimed?: NodeId): void {
    this.#handshakes.add(socket);
    const [oldest] = this.#handshakes;
    if (this.#handshakes.size > MAX_HANDSHAKES) oldest?.destroy();
    if (this.#isStopped) socket.destroy();
    void this.#answer(socket, info, claimed)
      .catch((error: unknown) => {
        socket.destroy();
        const isForgery = error instanceof StreamError && error.reason !== 'closed';
        if (isForgery || (error instanceof ProtocolError && !info.direct))
          this.#context.warn(error);
      })
      .finally(() => this.#handshakes.delete(socket));
  }

  stop(): void {
    this.#isStopped = true;
    this.#listener?.close();
    this.streams.stop();
    for (const socket of this.#handshakes) socket.destroy();
  }

  async #answer(socket: Duplex, info: PathInfo, claimed?: NodeId): Promise<void> {
    const { clock } = this.#context;
    const first = await handshake(clock, socket, () => readFrame(socket));
    if (isOpening(first, 'call'))
      return handshake(clock, socket, () => this.streams.accept(socket, info));
    const deliver = await this.#owner.other?.(socket, first, claimed);
    if (!deliver) throw new ProtocolError('a caller that does not speak streams was turned away');
    this.#handshakes.delete(socket);
    deliver();
  }

  async #admit(
    claimed: NodeId,
    publicKey: Buffer,
    token: Buffer,
  ): Promise<{ id: NodeId } | Refusal> {
    const { records, warn } = this.#context;
    const recorded = isKeyId(claimed) ? undefined : await records.keyOfCaller(claimed, publicKey);
    if (!mayHaveKey(claimed, publicKey) || recorded?.equals(publicKey) === false)
      return 'identity-mismatch';
    const id = recorded ? claimed : keyIdOf(publicKey);
    try {
      return !this.#options.accept || (await this.#options.accept(id, token)) ? { id } : 'denied';
    } catch (error) {
      warn(error);
      return 'denied';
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

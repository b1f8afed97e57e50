// What a listening peer does with each connection that reaches it: a stream, or a Java peer's channel.
import type { Server, Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { systemClock } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import type { NodeId } from '../../wire/ids.js';
import { isKeyId, keyIdOf, mayHaveKey } from '../../wire/key-id.js';
import type { Channel } from '../channel/channel.js';
import { CircuitHandshake, isHello } from '../channel/circuit-handshake.js';
import { isChallenge, openDirectChannel } from '../channel/direct-handshake.js';
import { ProtocolError, StreamError } from '../errors.js';
import { HANDSHAKE_MS, handshake, readFrame } from '../handshake.js';
import { isOpening } from '../stream/encryption.js';
import { StreamHost } from '../stream/host.js';
import type { Refusal } from '../stream/messages.js';
import type { PathInfo } from '../stream/path.js';
import type { Session } from '../stream/session.js';
import type { Stream } from '../stream/stream.js';
import type { PeerContext } from './context.js';
import { DirectAnswers, listenDirect, portOf, routeOf } from './direct-paths.js';

/** Past this many unfinished handshakes, the oldest is dropped. */
const MAX_HANDSHAKES = 256;
/** A Java caller may have to wait 30 s, until its record is looked for. */
const CHANNEL_HANDSHAKE_MS = 45_000;

export interface AnswerOptions {
  /** Also listens on a TCP port, and tells accepted callers this peer's addresses. */
  readonly direct?: boolean;
  /** That port. Default: any free one. */
  readonly port?: number;
  /** Decides on a stream before the caller is told anything. Default: all are accepted. */
  readonly accept?: (source: NodeId, token: Buffer) => boolean | Promise<boolean>;
  /** Also takes channels from Java peers. */
  readonly onChannel?: (channel: Channel, source: NodeId) => unknown;
}

export interface AnsweringOwner {
  onStream(stream: Stream, source: NodeId): unknown;
  /** The relays at which this peer can be called, best first. */
  relays(): string[];
  /** Where this peer says that it listens, in a direct channel's handshake. */
  ownRoute(): string;
}

/** A handler that throws or rejects costs that one connection. */
export function handOver<T extends Duplex>(
  context: PeerContext,
  handler: (connection: T, source: NodeId) => unknown,
  connection: T,
  source: NodeId,
): void {
  new Promise((resolve) => resolve(handler(connection, source))).catch((error: unknown) => {
    connection.destroy();
    context.warn(error);
  });
}

export class Answering {
  readonly streams: StreamHost;
  readonly #context: PeerContext;
  readonly #options: AnswerOptions;
  readonly #owner: AnsweringOwner;
  readonly #handshakes = new Set<Socket>();
  #server: Server | undefined;
  #direct: DirectAnswers | undefined;
  #isStopped = false;

  constructor(context: PeerContext, options: AnswerOptions, owner: AnsweringOwner) {
    this.#context = context;
    this.#options = options;
    this.#owner = owner;
    this.streams = new StreamHost({
      clock: systemClock,
      encryption: context.encryption(),
      direct: options.direct === true,
      relays: () => owner.relays(),
      admit: (...caller) => this.#admit(...caller),
      opened: (session) => this.#opened(session),
    });
  }

  get port(): number | undefined {
    return this.#server?.listening ? portOf(this.#server) : undefined;
  }

  async start(): Promise<void> {
    if (!this.#options.direct) return;
    const accept = (socket: Socket): void =>
      this.accept(socket, { direct: true, route: routeOf(socket) });
    this.#server = await listenDirect(this.#context, this.#options.port ?? 0, accept);
    this.#direct = new DirectAnswers(this.#context, portOf(this.#server), accept);
    if (this.#isStopped) this.#server.close();
  }

  /** `claimed` is the source that a circuit's caller gave to the relay. */
  accept(socket: Socket, info: PathInfo, claimed?: NodeId): void {
    this.#handshakes.add(socket);
    const [oldest] = this.#handshakes;
    if (this.#handshakes.size > MAX_HANDSHAKES) oldest?.destroy();
    if (this.#isStopped) socket.destroy();
    void this.#answer(socket, info, claimed)
      .catch((error: unknown) => {
        const isForgery = error instanceof StreamError && error.reason !== 'closed';
        if (isForgery || (error instanceof ProtocolError && !info.direct))
          this.#context.warn(error);
      })
      .finally(() => this.#handshakes.delete(socket));
  }

  stop(): void {
    this.#isStopped = true;
    this.#server?.close();
    this.streams.stop();
    for (const socket of this.#handshakes) socket.destroy();
  }

  async #answer(socket: Socket, info: PathInfo, claimed?: NodeId): Promise<void> {
    const { onChannel } = this.#options;
    const first = await handshake(systemClock, socket, () => readFrame(socket));
    const isChannel = onChannel !== undefined && (claimed ? isHello(first) : isChallenge(first));
    const work = async (): Promise<void> => {
      if (isOpening(first, 'call')) return this.streams.accept(socket, info);
      if (!isChannel)
        throw new ProtocolError('a caller that does not speak streams was turned away');
      const channel = await this.#openChannel(socket, first, claimed);
      this.#handshakes.delete(socket);
      handOver(this.#context, onChannel, channel.on('error', ignore), channel.remote.id);
    };
    await handshake(systemClock, socket, work, isChannel ? CHANNEL_HANDSHAKE_MS : HANDSHAKE_MS);
  }

  #openChannel(socket: Socket, first: Buffer, claimed?: NodeId): Promise<Channel> {
    const { identity, records } = this.#context;
    const closing = new AbortController();
    socket.once('close', () => closing.abort());
    const identify = async (
      publicKey: Buffer,
      id = claimed ?? keyIdOf(publicKey),
    ): Promise<NodeId> => {
      const expected = isKeyId(id)
        ? publicKey
        : await records.keyOfCaller(id, publicKey, closing.signal);
      if (socket.destroyed) throw new StreamError('closed');
      if (!expected) throw new StreamError('no-record');
      if (!expected.equals(publicKey) || !mayHaveKey(id, publicKey))
        throw new StreamError('wrong-key');
      return id;
    };
    if (!claimed)
      return openDirectChannel(
        socket,
        { identity, ownRoute: this.#owner.ownRoute(), identify },
        first,
      );
    const own = new CircuitHandshake(identity);
    return own.finish(socket, first, async (publicKey) => {
      const id = await identify(publicKey);
      socket.write(own.hello);
      return id;
    });
  }

  async #admit(
    claimed: NodeId,
    publicKey: Buffer,
    token: Buffer,
  ): Promise<{ id: NodeId } | Refusal> {
    const recorded = isKeyId(claimed)
      ? undefined
      : await this.#context.records.keyOfCaller(claimed, publicKey);
    if (!mayHaveKey(claimed, publicKey) || recorded?.equals(publicKey) === false)
      return 'identity-mismatch';
    const id = recorded ? claimed : keyIdOf(publicKey);
    try {
      return (await (this.#options.accept?.(id, token) ?? !this.#options.accept))
        ? { id }
        : 'denied';
    } catch (error) {
      this.#context.warn(error);
      return 'denied';
    }
  }

  #opened(session: Session): void {
    session.on('message', (message) => {
      if (message.type === 'addresses' && !this.#isStopped)
        this.#direct?.answer(session, message).catch(this.#context.warn);
    });
    // The handshake is over first, so that a handler which closes the peer does not cut this stream.
    setImmediate(() => {
      const { stream } = session;
      if (!stream.destroyed)
        handOver(
          this.#context,
          (...args) => this.#owner.onStream(...args),
          stream,
          stream.remote.id,
        );
    });
  }
}

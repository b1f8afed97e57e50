import { randomBytes } from 'node:crypto';
import type { Socket } from 'node:net';
import { dial } from '../../net/dial.js';
import { requireEndpoint } from '../../net/endpoint.js';
import { ignore } from '../../util/errors.js';
import { KEEPALIVE_MS } from '../../net/sockets.js';
import { FLAG, PREFIX_BYTES, peekHeader, type Envelope } from '../../wire/frame.js';
import type { Namespace } from '../../wire/ids.js';
import type { Bodies, Message, MessageType } from '../../wire/message-types.js';
import { decodeMessage, encodeMessage } from '../../wire/messages.js';
import { MAX_FRAME_BYTES, WireError, tryDecode } from '../../wire/rules.js';
import { ProtocolError, RefusedError } from '../errors.js';
import { readExactly } from '../handshake.js';

export interface DialOptions {
  /** For connecting, and then for each answer. */
  readonly timeoutMs: number;
  readonly localAddress?: string | undefined;
  readonly localPort?: number | undefined;
  /** Destroys the socket, whether or not it has connected. */
  readonly signal?: AbortSignal | undefined;
}

export const newRequest = (): Envelope => ({
  flags: FLAG.request,
  correlation: randomBytes(8).readBigUInt64BE(),
});

export const openSocket = (route: string, options: DialOptions): Promise<Socket> =>
  dial(requireEndpoint(route), {
    ...options,
    allowHalfOpen: true,
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: KEEPALIVE_MS,
  });

async function within<T>(timeoutMs: number, socket: Socket, work: Promise<T>): Promise<T> {
  const timeout = setTimeout(() => {
    const error = new Error(`no answer within ${timeoutMs} ms`);
    socket.destroy(Object.assign(error, { code: 'ETIMEDOUT' }));
  }, timeoutMs);
  return work.finally(() => clearTimeout(timeout));
}

/** A connection to a service. It never reads past a frame, so it can become a circuit. */
export class RelayConnection {
  readonly socket: Socket;
  readonly #timeoutMs: number;
  #gotResponse = false;

  private constructor(socket: Socket, timeoutMs: number) {
    this.socket = socket;
    this.#timeoutMs = timeoutMs;
  }

  static async open(route: string, options: DialOptions): Promise<RelayConnection> {
    return new RelayConnection(await openSocket(route, options), options.timeoutMs);
  }

  /** Runs `work` on a connection of its own. */
  static async use<T>(
    route: string,
    options: DialOptions,
    work: (connection: RelayConnection) => Promise<T>,
  ): Promise<T> {
    const connection = await RelayConnection.open(route, options);
    return work(connection).finally(() => connection.socket.destroy());
  }

  async ask<Q extends MessageType, A extends MessageType>(
    type: Q,
    body: Bodies[Q],
    expected: A,
  ): Promise<Bodies[A]> {
    this.socket.write(encodeMessage(type, body, newRequest()));
    const reply = await this.#answer();
    if (!reply) throw new RefusedError('closed');
    if (reply.type !== expected) throw new ProtocolError(`got ${reply.type} for ${type}`);
    return reply.body as Bodies[A];
  }

  /** Sends a message that has no reply. A service that closes without a Nack has accepted it. */
  async tell<Q extends MessageType>(type: Q, body: Bodies[Q]): Promise<void> {
    this.socket.end(encodeMessage(type, body, newRequest()));
    await this.#answer();
  }

  /** A service that flags its replies as responses also gives a Nack for every refused request. */
  async explainsRefusals(namespace: Namespace): Promise<boolean> {
    await this.ask('discover', { namespace, cursor: 0, limit: 1 }, 'peers').catch(ignore);
    return this.#gotResponse;
  }

  /** The next message of a known kind, or undefined once the connection is over. */
  async next(): Promise<Message | undefined> {
    for (;;) {
      const length = (await readExactly(this.socket, PREFIX_BYTES))?.readUInt32BE();
      if (length === undefined) return undefined;
      if (length === 0 || length > MAX_FRAME_BYTES) throw new ProtocolError('not a Nodera frame');
      const frame = await readExactly(this.socket, length);
      if (!frame) return undefined;
      const message = tryDecode(() => decodeMessage(frame));
      if (message instanceof WireError) throw new ProtocolError(message.message);
      this.#gotResponse ||= peekHeader(frame)?.flags === FLAG.response;
      if (message) return message;
    }
  }

  async #answer(): Promise<Message | undefined> {
    const reply = await within(this.#timeoutMs, this.socket, this.next());
    if (reply?.type === 'nack') throw new RefusedError(reply.body.detail);
    const error: NodeJS.ErrnoException | null = this.socket.errored;
    if (!reply && error?.code === 'ETIMEDOUT') throw error;
    return reply;
  }
}

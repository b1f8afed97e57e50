import { randomBytes } from 'node:crypto';
import type { Conn, DialOptions, Transport } from '../../net/transport/conn.js';
import { canonicalRoute, isTcpRoute } from '../../net/transport/route.js';
import type { Clock } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import { FLAG, PREFIX_BYTES, peekHeader, type Envelope } from '../../wire/frame.js';
import type { Namespace } from '../../wire/ids.js';
import type { Bodies, Message, MessageType } from '../../wire/message-types.js';
import { decodeMessage, encodeMessage } from '../../wire/messages.js';
import { MAX_FRAME_BYTES, WireError, tryDecode } from '../../wire/rules.js';
import type { DialPolicy, Supplier } from '../dial-policy.js';
import { ProtocolError, RefusedError, timeoutError } from '../errors.js';
import { readExactly } from '../handshake.js';
import type { WayDialler, Ways } from './ways.js';

/** What a peer needs to talk to a relay. */
export interface Network {
  readonly namespace: Namespace;
  readonly warn: (error: unknown) => undefined;
  readonly clock: Clock;
  readonly transport: Transport;
  readonly policy: DialPolicy;
  readonly ways: Ways;
  /** For connecting, and then for each answer. */
  readonly timeoutMs: number;
  readonly localAddress: string | undefined;
}

export type DialChoices = Partial<DialOptions> & { readonly supplier?: Supplier | undefined };

/** Every connection that a peer makes comes through here, and so past its policy. */
export async function dial(
  network: Network,
  route: string,
  { supplier, ...options }: DialChoices = {},
  relay = route,
): Promise<Conn> {
  const { transport, policy, timeoutMs, localAddress, ways } = network;
  if (ways.options.proxy !== undefined && options.proxy === undefined)
    throw new Error('with a proxy, no direct connection is made');
  const allows = policy.isOwn(relay, supplier) ? undefined : policy.filterFor(route, supplier);
  return transport.dial(route, { timeoutMs, localAddress, allows, ...options });
}

/** Dials a relay by whichever way works. */
export function dialRelay(
  network: Network,
  relay: string,
  choices: DialChoices = {},
): Promise<Conn> {
  const dialler: WayDialler = {
    dial({ route, proxy }, signal) {
      // The handshakes take several round trips, and a certificate is slow on a thin link.
      const timeoutMs = network.timeoutMs * (isTcpRoute(route) ? 1 : 2);
      return dial(network, route, { timeoutMs, ...choices, proxy, signal }, relay);
    },
    check: (conn) => new RelayConnection(network, conn).check(),
  };
  const isOwn = network.policy.isOwn(relay, choices.supplier);
  return network.ways.open(canonicalRoute(relay), isOwn, dialler, choices.signal);
}

export const newRequest = (): Envelope => ({
  flags: FLAG.request,
  correlation: randomBytes(8).readBigUInt64BE(),
});

type Work<T> = (connection: RelayConnection) => Promise<T>;

/** A connection to a service. It never reads past a frame, so it can become a circuit. */
export class RelayConnection {
  readonly conn: Conn;
  readonly #network: Network;
  #hasAnswered = false;
  #gotResponse = false;

  constructor(network: Network, conn: Conn) {
    this.conn = conn;
    this.#network = network;
  }

  /** Dials a relay and runs `work`. The connection stays open unless that fails. */
  static async open<T>(
    network: Network,
    route: string,
    work: Work<T>,
    choices?: DialChoices,
  ): Promise<T> {
    const connection = new RelayConnection(network, await dialRelay(network, route, choices));
    try {
      return await work(connection);
    } catch (error) {
      connection.close();
      throw error;
    } finally {
      if (connection.#hasAnswered) network.policy.worked(connection.conn.remote);
    }
  }

  /** Like `open`, but always closes the connection. */
  static use<T>(network: Network, route: string, work: Work<T>): Promise<T> {
    return this.open(network, route, (each) => work(each).finally(() => each.close()));
  }

  close(): void {
    this.conn.stream.destroy();
  }

  async ask<Q extends MessageType, A extends MessageType>(
    type: Q,
    body: Bodies[Q],
    expected: A,
  ): Promise<Bodies[A]> {
    this.conn.stream.write(encodeMessage(type, body, newRequest()));
    const reply = await this.#answer();
    if (!reply) throw new RefusedError('closed');
    if (reply.type !== expected) throw new ProtocolError(`got ${reply.type} for ${type}`);
    return reply.body as Bodies[A];
  }

  /** Sends a message that has no reply. A service that closes without a Nack has accepted it. */
  async tell<Q extends MessageType>(type: Q, body: Bodies[Q]): Promise<void> {
    this.conn.stream.end(encodeMessage(type, body, newRequest()));
    await this.#answer();
  }

  /** Whether the service sends a Nack when it refuses. One that does also sets the response flag on replies. */
  async explainsRefusals(): Promise<boolean> {
    await this.check().catch(ignore);
    return this.#gotResponse;
  }

  /** Resolves if a relay answers here, to whether it keeps the connection. A refusal is an answer too. */
  async check(): Promise<boolean> {
    try {
      await this.ask(
        'discover',
        { namespace: this.#network.namespace, cursor: 0, limit: 1 },
        'peers',
      );
      return true;
    } catch (error) {
      this.close();
      if (!this.#hasAnswered) throw error;
      return false;
    }
  }

  /** The next message of a known kind, or undefined once the connection is over. */
  async next(): Promise<Message | undefined> {
    for (;;) {
      const length = (await readExactly(this.conn.stream, PREFIX_BYTES))?.readUInt32BE();
      if (length === undefined) return undefined;
      if (length === 0 || length > MAX_FRAME_BYTES) throw new ProtocolError('not a Nodera frame');
      const frame = await readExactly(this.conn.stream, length);
      if (!frame) return undefined;
      const message = tryDecode(() => decodeMessage(frame));
      if (message instanceof WireError) throw new ProtocolError(message.message);
      this.#hasAnswered = true;
      this.#gotResponse ||= peekHeader(frame)?.flags === FLAG.response;
      if (message) return message;
    }
  }

  async #answer(): Promise<Message | undefined> {
    const { clock, timeoutMs } = this.#network;
    const timer = clock.after(timeoutMs, () => this.conn.stream.destroy(timeoutError(timeoutMs)));
    const reply = await this.next().finally(() => timer.cancel());
    if (reply?.type === 'nack') throw new RefusedError(reply.body.detail);
    const error: NodeJS.ErrnoException | null = this.conn.stream.errored;
    if (!reply && error?.code === 'ETIMEDOUT') throw error;
    return reply;
  }
}

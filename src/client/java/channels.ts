// Opens channels to Java peers, and answers theirs.
import { ignore } from '../../util/errors.js';
import type { NodeId } from '../../wire/ids.js';
import { isKeyId, keyIdOf, mayHaveKey } from '../../wire/key-id.js';
import { handOver, type Handler, type OtherProtocol } from '../acceptor.js';
import type { PeerContext } from '../context.js';
import { StreamError } from '../errors.js';
import { handshake } from '../handshake.js';
import { RelayCalls } from '../relay/calls.js';
import { dial } from '../relay/connection.js';
import { bestDirectAddress, type Target } from '../relay/records.js';
import { Channel, type Agreement } from './channel.js';
import { CircuitHandshake, isHello } from './circuit-handshake.js';
import { isChallenge, directHandshake } from './direct-handshake.js';

/** The relay starts counting a circuit's duration before its host has heard of the call. */
const DURATION_MARGIN_MS = 1000;

export interface ChannelOptions {
  /** The only relay to call through. */
  readonly relay?: string;
  /** Dials the address in the record, over which nothing is encrypted. */
  readonly direct?: boolean;
}

/** `ownRoute` is where this peer says that it listens, in a direct channel's handshake. */
export async function openChannel(
  context: PeerContext,
  given: Target,
  options: ChannelOptions,
  ownRoute: string,
): Promise<Channel> {
  const { clock, identity, relays, records } = context;
  const target = await records.withKey(
    options.direct && !given.candidates ? { ...given, ...(await records.find(given.id)) } : given,
  );
  const identify = (publicKey: Buffer, id = target.id): NodeId => {
    const isTarget =
      id === target.id && (target.publicKey?.equals(publicKey) ?? mayHaveKey(id, publicKey));
    if (!isTarget) throw new StreamError('wrong-key');
    return id;
  };
  if (options.direct) {
    const address = bestDirectAddress(target.candidates);
    if (!address) throw new StreamError('no-address');
    const supplier = { party: target.id, use: 'direct', relayIp: await relays.firstIp() } as const;
    const conn = await dial(context, address, { supplier });
    const agreement = await handshake(clock, conn.stream, () =>
      directHandshake(conn.stream, { identity, ownRoute, identify }),
    );
    context.policy.worked(conn.remote);
    return new Channel(clock, conn, agreement);
  }
  const calls = new RelayCalls(context, target, options.relay);
  const call = async (relay: string): Promise<Channel> => {
    const own = new CircuitHandshake(identity);
    const { conn, answer } = await calls.call(relay, own.hello);
    return new Channel(
      clock,
      conn,
      await handshake(clock, conn.stream, () => own.finish(answer, identify)),
    );
  };
  // A silent close is not tried again, because that is also how a host refuses a channel.
  return relays.first(call, calls.relays());
}

export const acceptChannels =
  (context: PeerContext, onChannel: Handler<Channel>, ownRoute: () => string): OtherProtocol =>
  ({ conn, info, claimed }, first, accepts) => {
    if (!(claimed ? isHello(first) : isChallenge(first))) return undefined;
    const { clock, identity, records } = context;
    const socket = conn.stream;
    const { maxBytes = Infinity, maxDurationMs = Infinity } = info;
    const limits = { maxBytes, endsAtMs: clock.monotonicMs() + maxDurationMs - DURATION_MARGIN_MS };
    const closing = new AbortController();
    socket.once('close', () => closing.abort());

    async function identify(key: Buffer, id = claimed ?? keyIdOf(key)): Promise<NodeId> {
      const expected = isKeyId(id) ? key : await records.keyOfCaller(id, key, closing.signal);
      if (socket.destroyed) throw new StreamError('closed');
      if (!expected) throw new StreamError('no-record');
      if (!expected.equals(key) || !mayHaveKey(id, key)) throw new StreamError('wrong-key');
      if (!(await accepts(id))) throw new StreamError('denied');
      return id;
    }

    function answer(): Promise<Agreement> {
      const parts = { identity, ownRoute: ownRoute(), identify };
      if (!claimed) return directHandshake(socket, parts, first);
      const own = new CircuitHandshake(identity);
      return own.finish(first, async (publicKey) => {
        const id = await identify(publicKey);
        socket.write(own.hello);
        return id;
      });
    }

    return handshake(clock, socket, answer).then((agreement) => {
      const channel = new Channel(clock, conn, agreement, limits).on('error', ignore);
      return () => handOver(context, onChannel, channel, channel.remote.id);
    });
  };

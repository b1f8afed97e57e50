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
import type { Channel } from './channel.js';
import { CircuitHandshake, isHello } from './circuit-handshake.js';
import { isChallenge, openDirectChannel } from './direct-handshake.js';

/** A Java caller may have to wait 30 s, until its record is looked for. */
const ANSWER_MS = 45_000;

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
    const { stream } = await dial(context, address);
    return handshake(clock, stream, () =>
      openDirectChannel(stream, { clock, identity, ownRoute, identify }),
    );
  }
  const calls = new RelayCalls(context, target, options.relay);
  return relays.first(async (relay) => {
    const own = new CircuitHandshake(identity);
    const { socket, answer } = await calls.call(relay, own.hello);
    return handshake(clock, socket, () => own.finish(clock, socket, answer, identify));
  }, calls.relays());
}

export const acceptChannels =
  (context: PeerContext, onChannel: Handler<Channel>, ownRoute: () => string): OtherProtocol =>
  (socket, first, claimed) => {
    if (!(claimed ? isHello(first) : isChallenge(first))) return undefined;
    const { clock, identity, records } = context;
    const closing = new AbortController();
    socket.once('close', () => closing.abort());

    async function identify(key: Buffer, id = claimed ?? keyIdOf(key)): Promise<NodeId> {
      const expected = isKeyId(id) ? key : await records.keyOfCaller(id, key, closing.signal);
      if (socket.destroyed) throw new StreamError('closed');
      if (!expected) throw new StreamError('no-record');
      if (!expected.equals(key) || !mayHaveKey(id, key)) throw new StreamError('wrong-key');
      return id;
    }

    function answer(): Promise<Channel> {
      const parts = { clock, identity, ownRoute: ownRoute(), identify };
      if (!claimed) return openDirectChannel(socket, parts, first);
      const own = new CircuitHandshake(identity);
      return own.finish(clock, socket, first, async (publicKey) => {
        const id = await identify(publicKey);
        socket.write(own.hello);
        return id;
      });
    }

    return handshake(clock, socket, answer, ANSWER_MS).then((channel) => {
      channel.on('error', ignore);
      return () => handOver(context, onChannel, channel, channel.remote.id);
    });
  };

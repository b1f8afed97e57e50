// A peer's outgoing calls: streams, channels and raw circuits.
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { parseEndpoint, plainEndpoint } from '../../net/endpoint.js';
import { systemClock } from '../../util/clock.js';
import { peekHeader } from '../../wire/frame.js';
import type { NodeId } from '../../wire/ids.js';
import { isKeyId, mayHaveKey } from '../../wire/key-id.js';
import type { Pair } from '../../wire/message-types.js';
import { decodeBody, encodeMessage } from '../../wire/messages.js';
import type { PeerRecord } from '../../wire/records.js';
import { WireError, tryDecode } from '../../wire/rules.js';
import type { Channel } from '../channel/channel.js';
import { CircuitHandshake } from '../channel/circuit-handshake.js';
import { openDirectChannel } from '../channel/direct-handshake.js';
import { RefusedError, StreamError } from '../errors.js';
import { handshake, readFrame } from '../handshake.js';
import { Caller, type Transport } from '../stream/caller.js';
import type { Stream } from '../stream/stream.js';
import { bestDirectAddress, resolveNamedRelay } from './addresses.js';
import type { PeerContext } from './context.js';
import { searchDirect } from './direct-paths.js';
import { RawCall } from './raw-call.js';
import { keyOf } from './records.js';
import { RelayConnection, newRequest, openSocket } from './relay-connection.js';

const MAX_REMEMBERED_TARGETS = 1000;

/** Who is called. It has a key and candidates if it was given as a record. */
export type Target = { readonly id: NodeId } & Partial<
  Pick<PeerRecord, 'publicKey' | 'candidates'>
>;

export interface CallOptions {
  readonly relay?: string | undefined;
  readonly direct?: boolean | undefined;
  readonly token?: Uint8Array | undefined;
}

export class Calling {
  readonly #context: PeerContext;
  readonly #callers = new Set<Caller>();
  /** The relay at which a raw call to each id last found no reservation. */
  readonly #missedAt = new Map<NodeId, string>();
  /** Lets a call that is still looking for its record notice a `stop`. */
  #stops = 0;

  constructor(context: PeerContext) {
    this.#context = context;
  }

  async stream(given: Target, options: CallOptions): Promise<Stream> {
    const context = this.#context;
    const stops = this.#stops;
    const target = await this.#withKey(given);
    if (this.#stops !== stops) throw new StreamError('no-path');
    let hasOpened = false;
    const transport: Transport = {
      relays: (hints, last) => this.#relaysFor(target, options.relay, hasOpened && { hints, last }),
      call: async (relay, opening, signal) =>
        this.#call(await this.#dialRelay(relay, options.relay, signal), relay, target.id, opening),
      searchDirect: options.direct ? (...args) => searchDirect(context, ...args) : undefined,
    };
    const caller = new Caller({
      clock: systemClock,
      id: context.identity.id,
      encryption: context.encryption(),
      transport,
      target,
      token: Buffer.from(options.token ?? []),
    });
    this.#callers.add(caller);
    try {
      const session = await caller.open();
      hasOpened = true;
      session.on('over', () => this.#callers.delete(caller));
      return session.stream;
    } catch (error) {
      this.#callers.delete(caller);
      throw error;
    }
  }

  async channel(given: Target, options: CallOptions, ownRoute: string): Promise<Channel> {
    const { identity, relays, records, dialOptions } = this.#context;
    const target = await this.#withKey(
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
      const socket = await openSocket(address, dialOptions);
      return handshake(systemClock, socket, () =>
        openDirectChannel(socket, { identity, ownRoute, identify }),
      );
    }
    const viaRelay = async (relay: string): Promise<Channel> => {
      const own = new CircuitHandshake(identity);
      const socket = await this.#dialRelay(relay, options.relay);
      const { answer } = await this.#call(socket, relay, target.id, own.hello);
      return handshake(systemClock, socket, () => own.finish(socket, answer, identify));
    };
    return relays.first(viaRelay, this.#relaysFor(target, options.relay, false));
  }

  /** A relay confirms no call, so a refusal arrives later, and steers only the next call. */
  raw(target: NodeId, relay?: string): Promise<Duplex> {
    const { relays, dialOptions, namespace } = this.#context;
    const call = async (route: string): Promise<Duplex> =>
      new RawCall(await openSocket(route, dialOptions), this.pairWith(target), {
        explainsRefusals: () =>
          RelayConnection.use(route, dialOptions, (connection) =>
            connection.explainsRefusals(namespace),
          ),
        refused: (reason) => this.#refused(route, target, reason),
      });
    const { order } = relays;
    const start = order.indexOf(this.#missedAt.get(target) ?? '') + 1;
    return relays.first(
      call,
      relay === undefined ? [...order.slice(start), ...order.slice(0, start)] : [relay],
    );
  }

  pairWith(target: NodeId): Pair {
    return { namespace: this.#context.namespace, source: this.#context.identity.id, target };
  }

  /** Open streams keep their present paths. */
  stop(): void {
    this.#stops++;
    for (const caller of this.#callers) caller.stop();
  }

  async #withKey(target: Target): Promise<Target> {
    if (isKeyId(target.id) && !target.publicKey) return target;
    const { publicKey, candidates = [] } = target.publicKey
      ? target
      : ((await this.#context.records.find(target.id)) ?? target);
    if (!publicKey) throw new StreamError('no-record');
    if (!mayHaveKey(target.id, publicKey)) throw new StreamError('wrong-key');
    return { id: target.id, publicKey: keyOf({ publicKey }), candidates };
  }

  /** A relay that the application names is the only one for the first call. A stream may leave it later. */
  #relaysFor(
    { candidates = [] }: Target,
    chosen: string | undefined,
    known: false | { hints: readonly string[]; last: string | undefined },
  ): string[] {
    const { relays } = this.#context;
    const named = chosen === undefined ? [] : [chosen];
    if (chosen !== undefined && !known) return named;
    const own = [...named, ...relays.order];
    const recorded = candidates
      .filter(({ kind }) => kind === 'relay')
      .map(({ address }) => address);
    const first = known ? [known.last ?? '', ...known.hints] : [];
    const routes = [...first, ...own, ...recorded.slice(0, 4)].filter((route) =>
      parseEndpoint(route),
    );
    return [...new Set(routes.map(plainEndpoint))];
  }

  async #dialRelay(
    relay: string,
    chosen: string | undefined,
    signal?: AbortSignal,
  ): Promise<Socket> {
    const { relays, dialOptions } = this.#context;
    const own = [...relays.order, ...(chosen === undefined ? [] : [plainEndpoint(chosen)])];
    const route = own.includes(plainEndpoint(relay)) ? relay : await resolveNamedRelay(relay, own);
    return openSocket(route, { ...dialOptions, signal });
  }

  /** The first frame back is the relay's Nack, or else the host's. The host never sees the correlation id. */
  async #call(
    socket: Socket,
    relay: string,
    target: NodeId,
    opening: Buffer,
  ): Promise<{ socket: Socket; answer: Buffer }> {
    const request = newRequest();
    socket.write(
      Buffer.concat([encodeMessage('connect', this.pairWith(target), request), opening]),
    );
    return handshake(systemClock, socket, async () => {
      const answer = await readFrame(socket).catch((error: unknown) => {
        throw error instanceof StreamError ? new RefusedError('closed') : error;
      });
      if (peekHeader(answer)?.correlation !== request.correlation) return { socket, answer };
      const nack = tryDecode(() => decodeBody('nack', answer));
      const reason = nack instanceof WireError ? 'closed' : nack.detail;
      this.#refused(relay, target, reason);
      throw new RefusedError(reason);
    });
  }

  #refused(relay: string, target: NodeId, reason: string): void {
    if (reason === 'draining' || reason === 'budget-exhausted') this.#context.relays.avoid(relay);
    if (reason !== 'no-reservation' && reason !== 'closed') return;
    if (this.#missedAt.size >= MAX_REMEMBERED_TARGETS) this.#missedAt.clear();
    this.#missedAt.set(target, relay);
  }
}

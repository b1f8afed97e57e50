// Reaching another peer through a relay.
import type { Conn } from '../../net/transport/conn.js';
import { canonicalRoute, distinctRoutes } from '../../net/transport/route.js';
import { peekHeader } from '../../wire/frame.js';
import type { NodeId } from '../../wire/ids.js';
import type { Pair } from '../../wire/message-types.js';
import { decodeBody, encodeMessage } from '../../wire/messages.js';
import type { Candidate } from '../../wire/records.js';
import { WireError, tryDecode } from '../../wire/rules.js';
import type { PeerContext } from '../context.js';
import type { Supplier } from '../dial-policy.js';
import { RefusedError, StreamError } from '../errors.js';
import { handshake, readFrame } from '../handshake.js';
import { RelayConnection, dialRelay, newRequest } from './connection.js';
import type { Target } from './records.js';

export const pairWith = ({ namespace, identity }: PeerContext, target: NodeId): Pair => ({
  namespace,
  source: identity.id,
  target,
});

/** A relay that takes no calls for now is tried last. */
export function noteRefusal({ relays }: PeerContext, relay: string, reason: string): void {
  if (reason === 'draining' || reason === 'budget-exhausted') relays.avoid(relay);
}

/** The reserved connection is not used for this, because it may become a circuit at any moment. */
export function sendPunch(
  context: PeerContext,
  target: NodeId,
  candidates: readonly Candidate[],
): Promise<void> {
  const signal = { ...pairWith(context, target), candidates, goSignalMs: 0 };
  return context.relays.first((relay) =>
    RelayConnection.use(context, relay, (connection) => connection.tell('punch', signal)),
  );
}

/** Places calls to one host. */
export class RelayCalls {
  readonly #context: PeerContext;
  readonly #target: Target;
  /** The relay that the application has named for this host, if any. */
  readonly #chosen: readonly string[];
  /** The relay through which the host last answered. */
  #relayIp: string | undefined;

  constructor(context: PeerContext, target: Target, chosen: string | undefined) {
    this.#context = context;
    this.#target = target;
    this.#chosen = chosen === undefined ? [] : [chosen];
    if (chosen !== undefined) context.policy.trust(chosen);
  }

  /**
   * Returns the relays to try, in order. `known` are those at which an open stream expects its host.
   * Without them it is a first call, which goes only to the chosen relay if there is one.
   */
  relays(known?: readonly string[]): string[] {
    if (!known && this.#chosen.length > 0) return [...this.#chosen];
    const recorded = (this.#target.candidates ?? [])
      .filter(({ kind }) => kind === 'relay')
      .map(({ address }) => address);
    const own = [...this.#chosen, ...this.#context.relays.order];
    const all = distinctRoutes([...(known ?? []), ...own, ...recorded.slice(0, 4)]);
    const { ways, policy } = this.#context;
    return ways.options.proxy === undefined ? all : all.filter((relay) => policy.isOwn(relay));
  }

  /** Who has named this relay, if the host has. */
  async supplierOf(relay: string): Promise<Supplier | undefined> {
    const { relays } = this.#context;
    if ([...relays.order, ...this.#chosen.map(canonicalRoute)].includes(relay)) return undefined;
    return {
      party: this.#target.id,
      use: 'relay',
      relayIp: this.#relayIp ?? (await relays.firstIp()),
    };
  }

  /** Calls the host and sends `opening`. Resolves once the host's first frame has arrived. */
  async call(
    relay: string,
    opening: Buffer,
    signal?: AbortSignal,
  ): Promise<{ conn: Conn; answer: Buffer }> {
    const context = this.#context;
    const conn = await dialRelay(context, relay, {
      signal,
      supplier: await this.supplierOf(relay),
    });
    const socket = conn.stream;
    const request = newRequest();
    const connect = encodeMessage('connect', pairWith(context, this.#target.id), request);
    socket.write(Buffer.concat([connect, opening]));
    return handshake(context.clock, socket, async () => {
      const answer = await readFrame(socket).catch((error: unknown) => {
        throw error instanceof StreamError ? new RefusedError('closed') : error;
      });
      // The host never sees the correlation id, so a frame with it is the relay's Nack.
      const isNack = peekHeader(answer)?.correlation === request.correlation;
      context.policy.worked(conn.remote);
      if (!isNack) {
        this.#relayIp = conn.remote.host;
        return { conn, answer };
      }
      const nack = tryDecode(() => decodeBody('nack', answer));
      const reason = nack instanceof WireError ? 'closed' : nack.detail;
      noteRefusal(context, relay, reason);
      throw new RefusedError(reason);
    });
  }
}

import { randomUUID } from 'node:crypto';
import { MINUTE_MS, type Clock } from '../../util/clock.js';
import { HttpError } from '../protocol/errors.js';
import type { Hub } from '../socket/hub.js';
import type { PeerSocket } from '../socket/peer-socket.js';
import type { Catalogs, DroppedBuffer } from '../store/catalogs.js';
import type { BufferedShard } from '../store/locations.js';
import type { Identity } from '../store/peers.js';

const MAX_UNANSWERED = 64;
/** A slot that is offered again has several tokens. Past this many, a node's oldest is dropped. */
const MAX_TOKENS = 4 * MAX_UNANSWERED;
const TOKEN_MS = 10 * MINUTE_MS;
const RECEIVING_MS = 30 * MINUTE_MS;

interface Offer {
  readonly isReceiving: boolean;
  readonly untilMs: number;
  /** The offer ends with this socket. */
  readonly socket: PeerSocket | undefined;
}

interface Queue {
  readonly node: Identity;
  /** By buffer id. */
  readonly unanswered: Map<string, Offer>;
  /** Oldest first. */
  readonly tokens: Set<string>;
  /** The last location that was offered. It is undefined until the node is ready for offers. */
  afterId: number | undefined;
}

/** Offers buffered shards to their nodes, and knows which are being fetched. None of this outlives a restart. */
export class Offers {
  readonly #clock: Clock;
  readonly #catalogs: Catalogs;
  readonly #hub: Hub;
  readonly #queues = new Map<string, Queue>();
  readonly #tokens = new Map<string, { queue: Queue; bufferId: string; untilMs: number }>();

  constructor(clock: Clock, catalogs: Catalogs, hub: Hub) {
    this.#clock = clock;
    this.#catalogs = catalogs;
    this.#hub = hub;
  }

  isReceiving(nodeId: string, bufferId: string): boolean {
    const offer = this.#queues.get(nodeId)?.unanswered.get(bufferId);
    return offer !== undefined && offer.isReceiving && offer.untilMs > this.#clock.monotonicMs();
  }

  /** After an upload. The tokens for the bytes that it replaced are dropped. */
  offerNew(node: Identity, replacedBufferId: string | null | undefined): void {
    const queue = this.#queueOf(node);
    for (const token of queue.tokens)
      if (this.#tokens.get(token)?.bufferId === replacedBufferId) this.#dropToken(queue, token);
    if (this.#hub.socketOf(node.account_id, node.id)) queue.afterId ??= 0;
    this.#fill(queue);
  }

  /** After a `register`: offers all that the node is not fetching. */
  offerAll(node: Identity): void {
    const queue = this.#queueOf(node);
    this.#withdraw(queue, (offer) => !offer.isReceiving || !offer.socket?.isOpen);
    queue.afterId = 0;
    this.#fill(queue);
  }

  /** After a `sync_hello`: offers again the slots that failed, or whose time ran out. */
  offerAgain(node: Identity): void {
    const queue = this.#queueOf(node);
    if (queue.afterId === undefined) return;
    this.#withdraw(queue, (offer) => offer.untilMs <= this.#clock.monotonicMs());
    queue.afterId = 0;
    this.#fill(queue);
  }

  offer(node: Identity, shard: BufferedShard, socket: PeerSocket): void {
    const queue = this.#queueOf(node);
    const { file_id, version_number, shard_index, buffer_id, from_device, hash, size_bytes } =
      shard;
    const [fetch_token, untilMs] = [randomUUID(), this.#clock.monotonicMs() + TOKEN_MS];
    const [oldest] = queue.tokens;
    if (oldest && queue.tokens.size >= MAX_TOKENS) this.#dropToken(queue, oldest);
    queue.tokens.add(fetch_token);
    this.#tokens.set(fetch_token, { queue, bufferId: buffer_id, untilMs });
    queue.unanswered.set(buffer_id, { isReceiving: false, untilMs, socket });
    const notice = { file_id, version_number, shard_index, buffer_id, from_device, hash };
    socket.send('pending_notify', { ...notice, fetch_token, size: size_bytes });
  }

  /** Spends a fetch token, whoever shows it, and marks its shard as being received. */
  acceptFetch(node: Identity, token: string): BufferedShard {
    const grant = this.#tokens.get(token);
    if (grant) this.#dropToken(grant.queue, token);
    const nowMs = this.#clock.monotonicMs();
    if (!grant || grant.untilMs <= nowMs)
      throw new HttpError(401, 'invalid or expired fetch token');
    if (grant.queue.node.id !== node.id) throw new HttpError(403, 'the token is for another node');
    const shard = this.#catalogs.live(node.account_id).locations.bufferedAs(grant.bufferId);
    if (!shard) throw new HttpError(404, 'the shard is no longer buffered');
    if (this.isReceiving(node.id, shard.buffer_id))
      throw new HttpError(409, 'the shard is being fetched');
    const socket = this.#hub.socketOf(node.account_id, node.id);
    grant.queue.unanswered.set(shard.buffer_id, {
      isReceiving: true,
      untilMs: nowMs + RECEIVING_MS,
      socket,
    });
    return shard;
  }

  /** Ends the offers of these buffers, and offers waiting slots in their place. */
  settle(buffers: readonly DroppedBuffer[]): void {
    const withRoom = new Set<Queue>();
    for (const { node_id, buffer_id } of buffers) {
      const queue = this.#queues.get(node_id);
      if (queue?.unanswered.delete(buffer_id)) withRoom.add(queue);
    }
    for (const queue of withRoom) this.#fill(queue);
  }

  socketClosed(socket: PeerSocket): void {
    const queue = this.#queues.get(socket.peer?.id ?? '');
    if (!queue) return;
    this.#withdraw(queue, (offer) => offer.socket === socket);
    if (!this.#hub.socketOf(queue.node.account_id, queue.node.id)) queue.afterId = undefined;
  }

  #fill(queue: Queue): void {
    const { node, unanswered } = queue;
    const socket = this.#hub.socketOf(node.account_id, node.id);
    if (!socket || queue.afterId === undefined || unanswered.size >= MAX_UNANSWERED) return;
    const { locations } = this.#catalogs.live(node.account_id);
    for (const shard of locations.bufferedFor(node.id, queue.afterId, MAX_UNANSWERED)) {
      if (unanswered.size >= MAX_UNANSWERED) break;
      queue.afterId = shard.id;
      if (!unanswered.has(shard.buffer_id)) this.offer(node, shard, socket);
    }
  }

  #withdraw({ unanswered }: Queue, matches: (offer: Offer) => boolean): void {
    for (const [bufferId, offer] of unanswered) if (matches(offer)) unanswered.delete(bufferId);
  }

  #dropToken(queue: Queue, token: string): void {
    queue.tokens.delete(token);
    this.#tokens.delete(token);
  }

  #queueOf(node: Identity): Queue {
    const queue = this.#queues.get(node.id) ?? {
      node,
      unanswered: new Map(),
      tokens: new Set(),
      afterId: undefined,
    };
    this.#queues.set(node.id, queue);
    return queue;
  }
}

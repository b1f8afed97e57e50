import { randomUUID } from 'node:crypto';
import { backoffMs } from '../../util/backoff.js';
import { HOUR_MS, MINUTE_MS, type Clock } from '../../util/clock.js';
import type { Activity } from '../activity.js';
import { HttpError } from '../protocol/errors.js';
import { MIB } from '../settings.js';
import type { Hub } from '../socket/hub.js';
import type { PeerSocket } from '../socket/peer-socket.js';
import type { Catalogs, DroppedBuffer } from '../store/catalogs.js';
import type { BufferedShard } from '../store/locations.js';
import type { Identity } from '../store/peers.js';

/**
 * An offer is a `pending_notify`. A node fetches each offered shard before it reads its next message, so a download
 * request waits behind all unanswered offers. These limits allow two shards of the usual 8 MiB, or four small ones.
 */
export const MAX_UNANSWERED = 4;
const MAX_UNANSWERED_BYTES = 9 * MIB;
/** Each repeat of an offer issues another fetch token. Past this many, a node's oldest is dropped. */
const MAX_TOKENS = 256;
const RETRY = { firstMs: MINUTE_MS, longestMs: 6 * HOUR_MS };
const LOGGED_FAILURES = 3;
const TOKEN_MS = 10 * MINUTE_MS;
const RECEIVING_MS = 30 * MINUTE_MS;

interface Offer {
  readonly shard: BufferedShard;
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
  /** The buffers that have failed, and when each may be offered again. */
  readonly failures: Map<string, { readonly count: number; readonly dueMs: number }>;
  /** The buffers to offer again, before any new one. */
  readonly retries: Set<string>;
  /** When the node last began a fetch, or ended one. */
  activeMs: number;
  /** The row id of the last location offered. Undefined until the node is ready for offers. */
  afterId: number | undefined;
}

/** Offers buffered shards to their nodes, and knows which are being fetched. None of this outlives a restart. */
export class Offers {
  readonly #clock: Clock;
  readonly #catalogs: Catalogs;
  readonly #hub: Hub;
  readonly #activity: Activity;
  readonly #queues = new Map<string, Queue>();
  readonly #tokens = new Map<string, { queue: Queue; bufferId: string; untilMs: number }>();

  constructor(clock: Clock, catalogs: Catalogs, hub: Hub, activity: Activity) {
    this.#clock = clock;
    this.#catalogs = catalogs;
    this.#hub = hub;
    this.#activity = activity;
  }

  isReceiving(nodeId: string, bufferId: string): boolean {
    const offer = this.#queues.get(nodeId)?.unanswered.get(bufferId);
    return offer !== undefined && offer.isReceiving && offer.untilMs > this.#clock.monotonicMs();
  }

  /** True if the node has begun or finished a fetch since that time. */
  wasActiveSince(nodeId: string, sinceMs: number): boolean {
    return (this.#queues.get(nodeId)?.activeMs ?? -Infinity) > sinceMs;
  }

  /** Call it after an upload. It revokes the fetch tokens of any buffer that the upload replaced. */
  offerNew(node: Identity, replacedBufferId?: string | null): void {
    const queue = this.#queueOf(node);
    for (const token of queue.tokens)
      if (this.#tokens.get(token)?.bufferId === replacedBufferId) this.#dropToken(queue, token);
    if (this.#hub.socketOf(node.account_id, node.id)) queue.afterId ??= 0;
    this.#fill(queue);
  }

  /** Call it on `register`. It offers again every buffered shard that the node is not already fetching. */
  offerAll(node: Identity): void {
    const queue = this.#queueOf(node);
    this.#withdraw(queue, (offer) => !offer.isReceiving || !offer.socket?.isOpen);
    queue.retries.clear();
    queue.afterId = 0;
    this.#fill(queue);
  }

  /** Call it on `sync_hello`. It retries the offers that failed or timed out, once their back-off has passed. */
  offerAgain(node: Identity): void {
    const queue = this.#queueOf(node);
    const nowMs = this.#clock.monotonicMs();
    for (const { shard, untilMs } of queue.unanswered.values())
      if (untilMs <= nowMs) this.#countFailure(queue, shard, 'the node did not answer');
    for (const [bufferId, { dueMs }] of queue.failures)
      if (dueMs <= nowMs && !queue.unanswered.has(bufferId)) queue.retries.add(bufferId);
    this.#fill(queue);
  }

  /** The node could not fetch or store the shard. */
  failed(shard: BufferedShard, cause?: string | null): void {
    const queue = this.#queues.get(shard.node_id);
    if (!queue?.unanswered.has(shard.buffer_id)) return;
    queue.activeMs = this.#clock.monotonicMs();
    this.#countFailure(queue, shard, cause?.slice(0, 200));
    this.#fill(queue);
  }

  /** Drops a revoked node's offers and fetch tokens. */
  forget(nodeId: string): void {
    for (const token of this.#queues.get(nodeId)?.tokens ?? []) this.#tokens.delete(token);
    this.#queues.delete(nodeId);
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
    queue.unanswered.set(buffer_id, { shard, isReceiving: false, untilMs, socket });
    const notice = { file_id, version_number, shard_index, buffer_id, from_device, hash };
    socket.send('pending_notify', { ...notice, fetch_token, size: size_bytes });
  }

  /** Marks the token's shard as being received. The token is used up even if the wrong node presents it. */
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
    grant.queue.activeMs = nowMs;
    grant.queue.unanswered.set(shard.buffer_id, {
      shard,
      isReceiving: true,
      untilMs: nowMs + RECEIVING_MS,
      socket,
    });
    return shard;
  }

  /** Drops the offers of deleted buffers, and uses the room to offer the next shards. */
  settle(buffers: readonly DroppedBuffer[]): void {
    const withRoom = new Set<Queue>();
    for (const { node_id, buffer_id } of buffers) {
      const queue = this.#queues.get(node_id);
      queue?.failures.delete(buffer_id);
      if (!queue?.unanswered.delete(buffer_id)) continue;
      queue.activeMs = this.#clock.monotonicMs();
      withRoom.add(queue);
    }
    for (const queue of withRoom) this.#fill(queue);
  }

  socketClosed(socket: PeerSocket): void {
    const queue = this.#queues.get(socket.peer?.id ?? '');
    if (!queue) return;
    this.#withdraw(queue, (offer) => offer.socket === socket);
    if (!this.#hub.socketOf(queue.node.account_id, queue.node.id)) queue.afterId = undefined;
  }

  #countFailure(queue: Queue, shard: BufferedShard, cause: string | undefined): void {
    const { buffer_id, node_id: node, file_id: file, version_number, shard_index } = shard;
    const count = (queue.failures.get(buffer_id)?.count ?? 0) + 1;
    const waitMs = count === 1 ? 0 : backoffMs(RETRY, count - 1);
    queue.unanswered.delete(buffer_id);
    queue.failures.set(buffer_id, { count, dueMs: this.#clock.monotonicMs() + waitMs });
    if (count < LOGGED_FAILURES) return;
    const detail = { node, file, version_number, shard_index, failures: count, cause };
    this.#activity.warn('a buffered shard keeps failing', 'shard', detail);
  }

  #hasRoom({ unanswered }: Queue): boolean {
    const bytes = [...unanswered.values()].reduce((sum, { shard }) => sum + shard.size_bytes, 0);
    return unanswered.size < MAX_UNANSWERED && bytes < MAX_UNANSWERED_BYTES;
  }

  #fill(queue: Queue): void {
    const { node } = queue;
    const socket = this.#hub.socketOf(node.account_id, node.id);
    if (!socket || queue.afterId === undefined || !this.#hasRoom(queue)) return;
    for (const shard of this.#waiting(queue, queue.afterId)) {
      if (!queue.unanswered.has(shard.buffer_id)) this.offer(node, shard, socket);
      if (!this.#hasRoom(queue)) break;
    }
  }

  /** Yields the slots to offer next, and takes each off the queue. */
  *#waiting(queue: Queue, afterId: number): Generator<BufferedShard> {
    const { locations } = this.#catalogs.live(queue.node.account_id);
    for (const bufferId of queue.retries) {
      const shard = locations.bufferedAs(bufferId);
      queue.retries.delete(bufferId);
      if (shard?.node_id === queue.node.id) yield shard;
      else queue.failures.delete(bufferId);
    }
    for (const shard of locations.bufferedFor(queue.node.id, afterId, MAX_UNANSWERED)) {
      queue.afterId = shard.id;
      yield shard;
    }
  }

  /** Moves the matching offers to the retry list, without counting a failure. */
  #withdraw({ unanswered, retries }: Queue, matches: (offer: Offer) => boolean): void {
    for (const [bufferId, offer] of unanswered) {
      if (!matches(offer)) continue;
      unanswered.delete(bufferId);
      retries.add(bufferId);
    }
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
      failures: new Map(),
      retries: new Set(),
      activeMs: -Infinity,
      afterId: undefined,
    };
    this.#queues.set(node.id, queue);
    return queue;
  }
}

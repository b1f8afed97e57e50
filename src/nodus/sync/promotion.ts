// Turns a verified snapshot into an account's catalog. It is built beside the live one, in short
// transactions, and the last of them makes it live.
import { setImmediate } from 'node:timers/promises';
import { ignore } from '../../util/errors.js';
import type { Context } from '../context.js';
import { MessageError } from '../protocol/errors.js';
import { MAX_REPORTED_SEQUENCE, type LoggedEvent } from '../protocol/events.js';
import type { Entity } from '../protocol/fields.js';
import type { Cursor, Incoming } from '../protocol/messages.js';
import type { RecordType, Records } from '../protocol/records.js';
import type { Catalog } from '../store/catalogs.js';
import { fileOf, folderOf } from '../store/items.js';
import type { Item } from '../store/listings.js';
import type { Peer } from '../store/peers.js';
import { applyEvent } from './effects.js';
import type { StagedSnapshot } from './staged-snapshot.js';

/** Cursors beyond the end of the log are accepted, since a node is ahead of a relay restored from a backup. */
export function checkCursors(cursors: readonly Cursor[]): void {
  const seen = new Set<string>();
  for (const { origin_id, sequence } of cursors) {
    if (origin_id === '' || seen.has(origin_id) || sequence < 0 || sequence > MAX_REPORTED_SEQUENCE)
      throw new MessageError(
        'invalid_cursor_map',
        'an origin is empty or repeated, or its sequence is out of range',
      );
    seen.add(origin_id);
  }
}

export function checkSequence(node: Peer, begin: Incoming['snapshot_begin']): void {
  if (begin.snapshot_sequence < 1)
    throw new MessageError('invalid_snapshot_sequence', 'snapshot_sequence must be 1 or more');
  if (begin.snapshot_sequence <= node.snapshot_sequence)
    throw new MessageError(
      'stale_snapshot',
      `snapshot ${node.snapshot_sequence} has been promoted already`,
    );
}

export class Promotion {
  readonly #context: Context;
  readonly #node: Peer;
  readonly #staged: StagedSnapshot;
  readonly #next: Catalog;
  readonly #nowMs: number;

  constructor(context: Context, node: Peer, staged: StagedSnapshot) {
    this.#context = context;
    this.#node = node;
    this.#staged = staged;
    this.#nowMs = context.clock.wallMs();
    this.#next = context.catalogs.addEmpty(node.account_id);
  }

  /** If it rejects, live data is untouched. */
  async run(): Promise<void> {
    const { accounts, catalogs, peers } = this.#context;
    const { id, account_id: accountId } = this.#node;
    const { begin } = this.#staged;
    try {
      await this.#loadRecords();
      await catalogs.freeze(accountId, async () => {
        const live = catalogs.live(accountId);
        this.#step(() => checkSequence(peers.get(id), begin));
        await this.#inSlices(live.log.above(begin.cursors), (event) => this.#replay(event));
        await this.#keepWhatSurvives(live);
        await this.#load('shard_hash', (record) => this.#placeOnSender(record));
        this.#step(() => {
          for (const cursor of begin.cursors) live.log.advance(cursor);
          peers.setPromoted(id, begin.snapshot_sequence, begin.content_hash);
          accounts.setSnapshotNode(accountId, id);
          catalogs.makeLive(this.#next);
        });
      });
    } catch (error) {
      catalogs.abandon(this.#next);
      throw error;
    }
  }

  async #loadRecords(): Promise<void> {
    const { items, tombstones, activities } = this.#next;
    const nowMs = this.#nowMs;
    await this.#load('file_version', (record) => {
      const file = this.#own(fileOf(record.file_id));
      const known = items.find(file);
      // A file takes its name from its highest version.
      const isHighest = known === undefined || record.version_number >= items.highestVersion(known);
      items.putVersion(items.put(file, nowMs, isHighest ? record : undefined), record, nowMs);
    });
    await this.#load('folder', (record) =>
      items.put(this.#own(folderOf(record.folder_id)), record.created_at ?? nowMs, record),
    );
    await this.#load('key_envelope', (record) =>
      this.#loadEnvelope(fileOf(record.file_id), record),
    );
    await this.#load('folder_key_envelope', (record) =>
      this.#loadEnvelope(folderOf(record.folder_id), record),
    );
    await this.#load('tombstone', (record) =>
      tombstones.add(this.#own(record), record.deleted_at, nowMs),
    );
    await this.#load('activity', (record) =>
      activities.add({ ...record, created_at: record.created_at ?? nowMs }),
    );
  }

  #own(entity: Entity): Entity {
    if (this.#next.items.isForeign(entity))
      throw new MessageError('validation_error', 'an id belongs to another account');
    return entity;
  }

  #isRevoked(recipientId: string): boolean {
    const { peers, accounts } = this.#context;
    const { account_id: accountId } = this.#node;
    const peer = peers.find(recipientId);
    return peer?.account_id === accountId
      ? peer.revoked_at !== null
      : accounts.hasRetired(accountId, recipientId);
  }

  #loadEnvelope(entity: Entity, record: Records['key_envelope' | 'folder_key_envelope']): void {
    const item = this.#next.items.find(entity);
    if (item !== undefined && !this.#isRevoked(record.recipient_id))
      this.#next.items.putEnvelope(item, record, record.created_at ?? this.#nowMs);
  }

  /** Applies a logged event that the snapshot lacks. Failures are skipped, and no push notice is sent again. */
  #replay(event: LoggedEvent): void {
    const isEnvelope = event.type.endsWith('KEY_ENVELOPE_ADDED');
    if (isEnvelope && this.#isRevoked((event.payload as { recipient_id: string }).recipient_id))
      return;
    applyEvent(this.#next, event, this.#nowMs, ignore);
  }

  async #keepWhatSurvives(live: Catalog): Promise<void> {
    const { tombstones } = this.#next;
    const lastSender = this.#context.accounts.get(live.accountId).snapshot_node ?? this.#node.id;
    for (const type of ['file', 'folder'] as const) {
      await this.#inSlices(live.listings.items(type), (earlier) => {
        if (lastSender !== this.#node.id || earlier.is_inherited) this.#inherit(live, earlier);
        this.#keepItem(earlier);
      });
    }
    await this.#inSlices(live.tombstones.newestFirst(), (earlier) => {
      const tombstone = tombstones.find(earlier);
      if (tombstone) tombstones.restoreProgress(tombstone, earlier);
    });
  }

  /** Copies data that came from an earlier primary's snapshot. It is in no event, so this node cannot know of it. */
  #inherit(live: Catalog, earlier: Item): void {
    const { items, tombstones } = this.#next;
    const known = items.find(earlier);
    const item = known ?? items.put(earlier, earlier.updated_at, earlier);
    const tombstone =
      items.inherit(item, earlier.id, known === undefined) && live.tombstones.find(earlier);
    if (tombstone) tombstones.add(tombstone, tombstone.deleted_at, tombstone.learned_at);
  }

  #keepItem(earlier: Item): void {
    const { items, locations } = this.#next;
    const item = items.find(earlier);
    if (item === undefined) return;
    items.restoreHistory(item, earlier.id);
    locations.copyFrom(earlier.id, item);
  }

  #placeOnSender(record: Records['shard_hash']): void {
    const { items, locations } = this.#next;
    const item = items.withVersion(record.file_id, record.version_number);
    if (item === undefined) return;
    const slot = { ...record, item, node_id: this.#node.id };
    if (!locations.isPlaced(slot))
      locations.put(
        { ...slot, status: 'NODE_STORED', hash: record.shard_hash, size_bytes: null },
        this.#nowMs,
      );
  }

  #load<Type extends RecordType>(
    type: Type,
    add: (record: Records[Type]) => unknown,
  ): Promise<void> {
    return this.#inSlices(this.#staged.chunksOf(type), add);
  }

  async #inSlices<Row>(slices: Iterable<Row[]>, work: (row: Row) => unknown): Promise<void> {
    for (const slice of slices) {
      this.#step(() => slice.forEach((row) => work(row)));
      await setImmediate();
    }
  }

  /** Runs one transaction. The node may have been revoked, or its account deleted, since the last. */
  #step(work: () => void): void {
    const { peers, db } = this.#context;
    if (!peers.findIn(this.#node.account_id, 'node', this.#node.id)?.is_primary)
      throw new MessageError('auth_failed', 'the sender is no longer the primary node');
    db.transaction(work);
  }
}

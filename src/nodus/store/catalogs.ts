import { Activities } from './activities.js';
import type { Database } from './database.js';
import { EventLog } from './event-log.js';
import { Items } from './items.js';
import { Listings } from './listings.js';
import { Locations, type BufferedShard } from './locations.js';
import { PAGE_ROWS } from './pages.js';
import { Tombstones } from './tombstones.js';

/** All that the relay knows of one account's files. The event log outlives a rebuild. */
const openCatalog = (db: Database, id: number, accountId: string) => ({
  id,
  accountId,
  log: new EventLog(db, accountId),
  items: new Items(db, id, accountId),
  locations: new Locations(db, id),
  tombstones: new Tombstones(db, id),
  activities: new Activities(db, id),
  listings: new Listings(db, id),
});

export type Catalog = Readonly<ReturnType<typeof openCatalog>>;

export type DroppedBuffer = Pick<BufferedShard, 'buffer_id' | 'node_id'>;

/** Records the buffer of each deleted location in a temporary table, which rolls back with the transaction. */
const NOTE_DROPPED_BUFFERS = `
  CREATE TEMP TABLE dropped_buffers (buffer_id TEXT NOT NULL, node_id TEXT NOT NULL);
  CREATE TEMP TRIGGER note_dropped AFTER DELETE ON main.locations WHEN old.buffer_id IS NOT NULL BEGIN
    INSERT INTO dropped_buffers VALUES (old.buffer_id, old.node_id);
  END;
`;

/**
 * Opens accounts' catalogs. A rebuild fills a second catalog in many short transactions, and makes it live in
 * one more, so that it is atomic and yet blocks no other account.
 */
export class Catalogs {
  /** Called after a commit, with the buffers that no location refers to any longer. */
  onBuffersDropped: (dropped: DroppedBuffer[]) => void = () => undefined;
  readonly #db: Database;
  readonly #abandoned = new Set<number>();
  readonly #frozen = new Map<string, Promise<unknown>>();

  constructor(db: Database) {
    this.#db = db;
    db.exec(NOTE_DROPPED_BUFFERS);
    // Mark the catalogs of interrupted rebuilds for erasure.
    db.run('UPDATE catalogs SET account_id = NULL WHERE NOT is_live AND account_id IS NOT NULL');
  }

  get bufferedBytes(): number {
    return this.#db.number('SELECT sum(buffered_bytes) FROM catalogs WHERE is_live');
  }

  /** For reading only. Every change goes through `write`. */
  live(accountId: string): Catalog {
    const id = this.#db.number(
      'SELECT id FROM catalogs WHERE account_id = ? AND is_live = 1',
      accountId,
    );
    if (id === 0) throw new Error('the account has been deleted');
    return openCatalog(this.#db, id, accountId);
  }

  /** Runs `work` on the live catalog in one transaction, once no rebuild is copying from it. */
  async write<T>(accountId: string, work: (catalog: Catalog) => T): Promise<T> {
    while (this.#frozen.has(accountId)) await this.#frozen.get(accountId);
    return this.#commit(() => work(this.live(accountId)));
  }

  /** Makes `write` wait until `work` has ended. An account has one rebuild at a time. */
  freeze(accountId: string, work: () => Promise<void>): Promise<void> {
    const done = work().finally(() => this.#frozen.delete(accountId));
    this.#frozen.set(accountId, Promise.allSettled([done]));
    return done;
  }

  addEmpty(accountId: string): Catalog {
    const id = this.#db.insert(
      'INSERT INTO catalogs (account_id, is_live) VALUES (?, 0)',
      accountId,
    );
    return openCatalog(this.#db, id, accountId);
  }

  makeLive(catalog: Catalog): void {
    this.#retire(this.live(catalog.accountId).id);
    this.#db.run('UPDATE catalogs SET is_live = 1 WHERE id = ?', catalog.id);
  }

  /** Leaves the catalog for `eraseSome`. It writes nothing, since the disk may be full. */
  abandon({ id }: Catalog): void {
    this.#abandoned.add(id);
  }

  /** Erases a little of a catalog that is no longer wanted. Returns false if there is none. */
  eraseSome(): boolean {
    for (const abandoned of this.#abandoned) {
      this.#retire(abandoned);
      this.#abandoned.delete(abandoned);
    }
    const id = this.#db.number('SELECT id FROM catalogs WHERE account_id IS NULL');
    if (id === 0) return false;
    const erase = (table: string): boolean =>
      this.#db.run(
        `DELETE FROM ${table} WHERE id IN (SELECT id FROM ${table} WHERE catalog = ? LIMIT ?)`,
        id,
        PAGE_ROWS,
      ) > 0;
    this.#commit(() => {
      if (!['locations', 'items', 'tombstones', 'activities'].some(erase))
        this.#db.run('DELETE FROM catalogs WHERE id = ?', id);
    });
    return true;
  }

  /** Deletes a recipient's key envelopes, in a catalog being rebuilt too, so a revocation need not wait for that. */
  deleteEnvelopes(accountId: string, recipientId: string, kind?: string): void {
    this.#db.run(
      `DELETE FROM envelopes WHERE recipient_id = ? AND recipient_kind = coalesce(?, recipient_kind) AND EXISTS
         (SELECT 1 FROM items CROSS JOIN catalogs ON catalog = catalogs.id WHERE items.id = item AND account_id = ?)`,
      recipientId,
      kind,
      accountId,
    );
  }

  /** Forgets the uploads that were announced before `beforeMs`, and never came. */
  lapseAnnouncements(beforeMs: number): void {
    this.#db.run("DELETE FROM locations WHERE status = 'UPLOADING' AND created_at <= ?", beforeMs);
  }

  /** For a buffer whose file is lost: reverts its location to the copy that the node stores, or else deletes it. */
  forgetBuffer(bufferId: string): void {
    this.#db.run(
      `INSERT OR REPLACE INTO locations (catalog, item, version_number, shard_index, node_id, status, hash, size_bytes, created_at)
       SELECT catalog, item, version_number, shard_index, node_id, 'NODE_STORED', stored_hash, stored_size, created_at
       FROM locations WHERE buffer_id = ? AND stored_hash IS NOT NULL`,
      bufferId,
    );
    this.#db.run('DELETE FROM locations WHERE buffer_id = ?', bufferId);
  }

  refersTo(bufferId: string): boolean {
    return this.#db.has('SELECT 1 FROM locations WHERE buffer_id = ?', bufferId);
  }

  #retire(id: number): void {
    this.#db.run('UPDATE catalogs SET account_id = NULL, is_live = 0 WHERE id = ?', id);
  }

  #commit<T>(work: () => T): T {
    return this.#db.transaction(() => {
      const result = work();
      if (this.#db.has('SELECT 1 FROM dropped_buffers')) {
        const dropped = this.#db
          .all<DroppedBuffer>('DELETE FROM dropped_buffers RETURNING *')
          .filter(({ buffer_id }) => !this.refersTo(buffer_id));
        this.#db.afterCommit(() => this.onBuffersDropped(dropped));
      }
      return result;
    });
  }
}

import { DAY_MS } from '../../util/clock.js';
import type { Entity } from '../protocol/fields.js';
import type { Database } from './database.js';
import { PAGE_ROWS, pages, pagesByTime } from './pages.js';

export const RETENTION_MS = 90 * DAY_MS;

export interface Tombstone extends Entity {
  readonly id: number;
  readonly deleted_at: number;
  /** When the relay learned of the delete, by its own clock. */
  readonly learned_at: number;
  readonly purge_requested_at: number | null;
}

export interface TombstoneAck {
  readonly node_id: string;
  readonly deleted_at: number;
  readonly purged_at: number | null;
}

/** One catalog's tombstones, and what nodes have said of them. */
export class Tombstones {
  readonly #db: Database;
  readonly #catalog: number;

  constructor(db: Database, catalog: number) {
    this.#db = db;
    this.#catalog = catalog;
  }

  find({ entity_type, entity_id }: Entity): Tombstone | undefined {
    return this.#db.get(
      'SELECT * FROM tombstones WHERE catalog = ? AND entity_type = ? AND entity_id = ?',
      this.#catalog,
      entity_type,
      entity_id,
    );
  }

  /** A second delete changes nothing. */
  add({ entity_type, entity_id }: Entity, deletedAtMs: number, nowMs: number): void {
    this.#db.run(
      'INSERT OR IGNORE INTO tombstones VALUES (NULL, ?, ?, ?, ?, ?, NULL)',
      this.#catalog,
      entity_type,
      entity_id,
      deletedAtMs,
      nowMs,
    );
  }

  /** Its acks go with it. */
  remove({ id }: Tombstone): void {
    this.#db.run('DELETE FROM tombstones WHERE id = ?', id);
  }

  requestPurge({ id }: Tombstone, nowMs: number): void {
    this.#db.run(
      'UPDATE tombstones SET purge_requested_at = coalesce(purge_requested_at, ?) WHERE id = ?',
      nowMs,
      id,
    );
  }

  /** The first time of each kind of ack is kept. */
  acknowledge({ id }: Tombstone, { node_id, deleted_at, purged_at }: TombstoneAck): void {
    this.#db.run(
      `INSERT INTO tombstone_acks VALUES (?, ?, ?, ?)
       ON CONFLICT DO UPDATE SET purged_at = coalesce(purged_at, excluded.purged_at)`,
      id,
      node_id,
      deleted_at,
      purged_at,
    );
  }

  acksOf({ id }: Tombstone): TombstoneAck[] {
    return this.#db.all(
      'SELECT node_id, deleted_at, purged_at FROM tombstone_acks WHERE tombstone = ?',
      id,
    );
  }

  /** Copies what snapshots lack from the old catalog's tombstone: `learned_at`, the purge request and the acks. */
  restoreProgress({ id }: Tombstone, earlier: Tombstone): void {
    this.#db.run(
      'UPDATE tombstones SET learned_at = ?, purge_requested_at = ? WHERE id = ?',
      earlier.learned_at,
      earlier.purge_requested_at,
      id,
    );
    this.#db.run(
      'INSERT INTO tombstone_acks SELECT ?, node_id, deleted_at, purged_at FROM tombstone_acks WHERE tombstone = ?',
      id,
      earlier.id,
    );
  }

  newestFirst(): Generator<Tombstone[]> {
    return pagesByTime(
      this.#db,
      'SELECT * FROM tombstones WHERE catalog = ?',
      [this.#catalog],
      'deleted_at',
      'DESC',
    );
  }

  beingPurged(): Generator<Tombstone[]> {
    return pages((last) =>
      this.#db.all(
        `SELECT * FROM tombstones INDEXED BY open_purges
         WHERE catalog = ? AND purge_requested_at IS NOT NULL AND id > ? ORDER BY id LIMIT ?`,
        this.#catalog,
        last?.id ?? 0,
        PAGE_ROWS,
      ),
    );
  }
}

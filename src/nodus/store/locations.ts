import type { Database } from './database.js';
import { PAGE_ROWS, pages } from './pages.js';

/** NODE_RECEIVING is not stored, because a restart ends it. See `Offers`. */
export type LocationStatus = 'UPLOADING' | 'RELAY_BUFFERED' | 'NODE_STORED' | 'RELAY_CLEANUP';

export interface Slot {
  readonly item: number;
  readonly version_number: number;
  readonly shard_index: number;
  readonly node_id: string;
}

export interface Location extends Slot {
  readonly status: LocationStatus;
  readonly hash: string;
  readonly size_bytes: number | null;
  readonly buffer_id?: string | null;
  readonly from_device?: string | null;
}

export interface BufferedShard extends Location {
  /** A later upload has a higher id. */
  readonly id: number;
  readonly file_id: string;
  readonly size_bytes: number;
  readonly buffer_id: string;
  readonly from_device: string;
  readonly created_at: number;
}

const BUFFERED = `SELECT locations.*, entity_id AS file_id FROM locations CROSS JOIN items ON items.id = item
  WHERE buffer_id IS NOT NULL AND locations.catalog = ?`;

/** Where one catalog's shards are. */
export class Locations {
  readonly #db: Database;
  readonly #catalog: number;

  constructor(db: Database, catalog: number) {
    this.#db = db;
    this.#catalog = catalog;
  }

  get bufferedBytes(): number {
    return this.#db.number('SELECT buffered_bytes FROM catalogs WHERE id = ?', this.#catalog);
  }

  find({ item, version_number, shard_index, node_id }: Slot): Location | undefined {
    return this.#db.get(
      'SELECT * FROM locations WHERE item = ? AND version_number = ? AND shard_index = ? AND node_id = ?',
      item,
      version_number,
      shard_index,
      node_id,
    );
  }

  /** True if the shard has a location on any node. */
  isPlaced({ item, version_number, shard_index }: Slot): boolean {
    return this.#db.has(
      'SELECT 1 FROM locations WHERE item = ? AND version_number = ? AND shard_index = ?',
      item,
      version_number,
      shard_index,
    );
  }

  /** Replaces the slot's location. Any bytes that were buffered for it are dropped. */
  put(location: Location, atMs: number): void {
    this.#db.run(
      'INSERT OR REPLACE INTO locations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)',
      this.#catalog,
      location.item,
      location.version_number,
      location.shard_index,
      location.node_id,
      location.status,
      location.hash,
      location.size_bytes,
      location.buffer_id,
      location.from_device,
      atMs,
    );
  }

  /** Copies the locations of `earlier`, an item of another catalog, for the versions that `item` has. */
  copyFrom(earlier: number, item: number): void {
    this.#db.run(
      `INSERT OR REPLACE INTO locations
       SELECT NULL, ?, versions.item, old.version_number, shard_index, node_id, status, hash, size_bytes,
              buffer_id, from_device, old.created_at
       FROM locations AS old CROSS JOIN versions USING (version_number)
       WHERE old.item = ? AND versions.item = ?`,
      this.#catalog,
      earlier,
      item,
    );
  }

  unbuffer(shard: BufferedShard, status: 'NODE_STORED' | 'RELAY_CLEANUP', atMs: number): void {
    this.put({ ...shard, status, buffer_id: null }, atMs);
  }

  /** One location for each node that stores a shard with this hash, with a size if any of them has one. */
  storing(hash: string): Pick<Location, 'node_id' | 'size_bytes'>[] {
    return this.#db.all(
      `SELECT node_id, max(size_bytes) AS size_bytes FROM locations INDEXED BY locations_by_hash
       WHERE catalog = ? AND hash = ? AND status = 'NODE_STORED' GROUP BY node_id ORDER BY min(id)`,
      this.#catalog,
      hash,
    );
  }

  /** True if some node stores this very shard: the same version, index and hash. */
  isStored({ item, version_number, shard_index, hash }: Location): boolean {
    return this.#db.has(
      `SELECT 1 FROM locations
       WHERE item = ? AND version_number = ? AND shard_index = ? AND hash = ? AND status = 'NODE_STORED'`,
      item,
      version_number,
      shard_index,
      hash,
    );
  }

  holders(item: number): string[] {
    return this.#db
      .all<Slot>('SELECT DISTINCT node_id FROM locations WHERE item = ? ORDER BY node_id', item)
      .map(({ node_id }) => node_id);
  }

  bufferedAs(bufferId: string): BufferedShard | undefined {
    return this.#db.get(`${BUFFERED} AND buffer_id = ?`, this.#catalog, bufferId);
  }

  bufferedWith(hash: string): BufferedShard | undefined {
    return this.#db.get(`${BUFFERED} AND hash = ? LIMIT 1`, this.#catalog, hash);
  }

  /** The buffered copies of one shard of a file, newest version first. */
  bufferedOf(item: number, shardIndex: number): BufferedShard[] {
    return this.#db.all(
      `${BUFFERED} AND item = ? AND shard_index = ? ORDER BY version_number DESC`,
      this.#catalog,
      item,
      shardIndex,
    );
  }

  /** The shards that wait for a node, in the order of their upload. */
  bufferedFor(nodeId: string, afterId: number, limit: number): BufferedShard[] {
    return this.#db.all(
      `${BUFFERED} AND node_id = ? AND locations.id > ? ORDER BY locations.id LIMIT ?`,
      this.#catalog,
      nodeId,
      afterId,
      limit,
    );
  }

  bufferedPagesFor(nodeId: string): Generator<BufferedShard[]> {
    return pages((last) => this.bufferedFor(nodeId, last?.id ?? 0, PAGE_ROWS));
  }
}

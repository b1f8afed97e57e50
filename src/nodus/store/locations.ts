import type { Database } from './database.js';
import { PAGE_ROWS, pages } from './pages.js';

/** NODE_RECEIVING is not stored, because a restart ends it. See `Offers`. */
export type LocationStatus = 'UPLOADING' | 'RELAY_BUFFERED' | 'NODE_STORED' | 'RELAY_CLEANUP';

/** Identifies one shard of one file version on one node. A slot has at most one location. */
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
  /** What the node still stores in this slot, while another upload for it is buffered. */
  readonly stored_hash?: string | null;
  readonly stored_size?: number | null;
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

/** A revoked node counts as storing nothing. Its locations are kept, in case it is paired again. */
export const ON_ACTIVE_NODE =
  'EXISTS (SELECT 1 FROM peers WHERE peers.id = node_id AND revoked_at IS NULL)';
const SHARD = 'item = ? AND version_number = ? AND shard_index = ?';
const IS_STORED = `status = 'NODE_STORED' AND ${ON_ACTIVE_NODE}`;
const IS_ON_NODE = `(status = 'NODE_STORED' OR stored_hash IS NOT NULL) AND ${ON_ACTIVE_NODE}`;
/** The index of the table's UNIQUE constraint. */
const BY_SLOT = 'sqlite_autoindex_locations_1';

/** Left to itself, SQLite picks an index that scans all of the catalog's buffered shards. */
const bufferedBy = (index: string): string =>
  `SELECT locations.*, entity_id AS file_id FROM locations INDEXED BY ${index} CROSS JOIN items ON items.id = item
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
      `SELECT * FROM locations WHERE ${SHARD} AND node_id = ?`,
      item,
      version_number,
      shard_index,
      node_id,
    );
  }

  /** True if the shard has a location on any active node, or is buffered. */
  isPlaced(slot: Slot): boolean {
    return this.#hasLocation(slot, `(buffer_id IS NOT NULL OR ${ON_ACTIVE_NODE})`);
  }

  /** Replaces the slot's location. Any bytes that were buffered for it are dropped. */
  put(location: Location, atMs: number): void {
    this.#db.run(
      'INSERT OR REPLACE INTO locations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)',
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
      location.stored_hash,
      location.stored_size,
    );
  }

  /** Records a buffered upload. Any copy that the node already stores stays downloadable until it is replaced. */
  buffer(upload: Omit<Location, 'status'>, atMs: number): void {
    const earlier = this.find(upload);
    const [stored_hash = null, stored_size = null] =
      earlier?.status === 'NODE_STORED'
        ? [earlier.hash, earlier.size_bytes]
        : [earlier?.stored_hash, earlier?.stored_size];
    this.put({ ...upload, status: 'RELAY_BUFFERED', stored_hash, stored_size }, atMs);
  }

  /** Records that the node stores this shard. Returns true if it was the version's last missing shard. */
  store(shard: Slot & Pick<Location, 'hash' | 'size_bytes'>, atMs: number): boolean {
    const { item, version_number, shard_index, node_id, hash, size_bytes } = shard;
    const isNew = !this.#hasLocation(shard, IS_ON_NODE);
    const slot = { item, version_number, shard_index, node_id };
    this.put({ ...slot, hash, size_bytes, status: 'NODE_STORED' }, atMs);
    return isNew && this.#completes(shard);
  }

  /** Drops a buffered copy that is no longer needed. The slot goes back to what its node stores, if anything. */
  unbuffer(shard: BufferedShard, atMs: number): void {
    const { stored_hash: hash, stored_size: size_bytes = null } = shard;
    if (hash) this.store({ ...shard, hash, size_bytes }, atMs);
    else this.put({ ...shard, status: 'RELAY_CLEANUP', buffer_id: null }, atMs);
  }

  /** Copies the locations of `earlier`, an item of another catalog, for the versions that `item` has. */
  copyFrom(earlier: number, item: number): void {
    this.#db.run(
      `INSERT OR REPLACE INTO locations
       SELECT NULL, ?, versions.item, old.version_number, shard_index, node_id, status, hash, size_bytes,
              buffer_id, from_device, old.created_at, stored_hash, stored_size
       FROM locations AS old CROSS JOIN versions USING (version_number)
       WHERE old.item = ? AND versions.item = ?`,
      this.#catalog,
      earlier,
      item,
    );
  }

  /** One location for each node that stores a shard with this hash, with a size if any of them has one. */
  storing(hash: string): Pick<Location, 'node_id' | 'size_bytes'>[] {
    return this.#db.all(
      `SELECT node_id, max(size_bytes) AS size_bytes FROM (
         SELECT id, node_id, size_bytes FROM locations INDEXED BY locations_by_hash
         WHERE catalog = ?1 AND hash = ?2 AND status = 'NODE_STORED'
         UNION ALL
         SELECT id, node_id, stored_size FROM locations INDEXED BY locations_by_stored_hash
         WHERE catalog = ?1 AND stored_hash = ?2
       ) WHERE ${ON_ACTIVE_NODE} GROUP BY node_id ORDER BY min(id)`,
      this.#catalog,
      hash,
    );
  }

  /** True if some node stores a shard with this hash. A slot that was uploaded again does not count: its node may have lost it. */
  isHashStored(hash: string): boolean {
    return this.#db.has(
      `SELECT 1 FROM locations INDEXED BY locations_by_hash
       WHERE catalog = ? AND hash = ? AND ${IS_STORED}`,
      this.#catalog,
      hash,
    );
  }

  /** True if some node stores this very shard: the same version, index and hash. */
  isStored(shard: Location): boolean {
    return this.#hasLocation(shard, `hash = ? AND ${IS_STORED}`, shard.hash);
  }

  holders(item: number): string[] {
    return this.#db
      .all<Slot>(
        `SELECT DISTINCT node_id FROM locations WHERE item = ? AND ${ON_ACTIVE_NODE} ORDER BY node_id`,
        item,
      )
      .map(({ node_id }) => node_id);
  }

  bufferedAs(bufferId: string): BufferedShard | undefined {
    return this.#db.get(
      `${bufferedBy('locations_by_buffer')} AND buffer_id = ?`,
      this.#catalog,
      bufferId,
    );
  }

  bufferedWith(hash: string): BufferedShard | undefined {
    return this.#db.get(
      `${bufferedBy('locations_by_hash')} AND hash = ? AND status = 'RELAY_BUFFERED' LIMIT 1`,
      this.#catalog,
      hash,
    );
  }

  /** The buffered copies of one shard of a file, newest version first. */
  bufferedOf(item: number, shardIndex: number): BufferedShard[] {
    return this.#db.all(
      `${bufferedBy(BY_SLOT)} AND item = ? AND shard_index = ? ORDER BY version_number DESC`,
      this.#catalog,
      item,
      shardIndex,
    );
  }

  /** The shards that wait for a node, in the order of their upload. */
  bufferedFor(nodeId: string, afterId: number, limit: number): BufferedShard[] {
    return this.#db.all(
      `${bufferedBy('buffered_by_node')} AND node_id = ? AND locations.id > ? ORDER BY locations.id LIMIT ?`,
      this.#catalog,
      nodeId,
      afterId,
      limit,
    );
  }

  *bufferedPagesFor(nodes: readonly { id: string }[]): Generator<BufferedShard[]> {
    for (const { id } of nodes)
      yield* pages((last) => this.bufferedFor(id, last?.id ?? 0, PAGE_ROWS));
  }

  /** True if any node's location for this shard meets the SQL `condition`. */
  #hasLocation(shard: Slot, condition: string, ...parameters: string[]): boolean {
    const sql = `SELECT 1 FROM locations WHERE ${SHARD} AND ${condition}`;
    return this.#db.has(sql, shard.item, shard.version_number, shard.shard_index, ...parameters);
  }

  #completes(shard: Slot): boolean {
    const { item, version_number: version, shard_index: index } = shard;
    const count = this.#db.number(
      'SELECT shard_count FROM versions WHERE item = ? AND version_number = ?',
      item,
      version,
    );
    // Shards mostly arrive in order, so checking the next and the last one usually avoids the count below.
    const lacks = (other: number): boolean =>
      other < count && !this.#hasLocation({ ...shard, shard_index: other }, IS_ON_NODE);
    if (index >= count || lacks(index + 1) || lacks(count - 1)) return false;
    const stored = this.#db.number(
      `SELECT count(DISTINCT shard_index) FROM locations
       WHERE item = ? AND version_number = ? AND shard_index < ? AND ${IS_ON_NODE}`,
      item,
      version,
      count,
    );
    return stored === count;
  }
}

import type { Entity, EntityType } from '../protocol/fields.js';
import type { Database, Parameter } from './database.js';
import type { KeyEnvelope, Version } from './items.js';
import { ON_ACTIVE_NODE, type Location } from './locations.js';
import { PAGE_ROWS, pagesByTime } from './pages.js';

export interface Item extends Entity {
  readonly id: number;
  readonly parent_folder_id: string | null;
  readonly encrypted_name: string | null;
  readonly created_at: number;
  readonly updated_at: number;
  readonly preferred_version: number | null;
  readonly is_inherited: 0 | 1;
  readonly is_deleted: 0 | 1;
}

export type ListedVersion = Version & { readonly created_at: number };
export type ListedEnvelope = KeyEnvelope & { readonly updated_at: number };

const SELECT_ITEMS = `SELECT *, EXISTS (
    SELECT 1 FROM tombstones AS t
    WHERE t.catalog = items.catalog AND t.entity_type = items.entity_type AND t.entity_id = items.entity_id
  ) AS is_deleted FROM items WHERE catalog = ? AND entity_type = ?`;

/** Reads one catalog in bulk, a page at a time. */
export class Listings {
  readonly #db: Database;
  readonly #catalog: number;

  constructor(db: Database, catalog: number) {
    this.#db = db;
    this.#catalog = catalog;
  }

  /** Files come newest first, and folders oldest first. Tombstoned ones are included. */
  items(type: EntityType): Generator<Item[]> {
    const order = type === 'file' ? 'DESC' : 'ASC';
    return pagesByTime(this.#db, SELECT_ITEMS, [this.#catalog, type], 'created_at', order);
  }

  item({ entity_type, entity_id }: Entity): Item | undefined {
    return this.#db.get(`${SELECT_ITEMS} AND entity_id = ?`, this.#catalog, entity_type, entity_id);
  }

  versionsOf(item: Item): Generator<ListedVersion> {
    return this.#rowsOf(item, 'versions', ['version_number']);
  }

  /** What a revoked node stores is left out. */
  locationsOf(item: Item): Generator<Location> {
    const key = ['version_number', 'shard_index', 'node_id'] as const;
    return this.#rowsOf(item, 'locations', key, `AND (buffer_id IS NOT NULL OR ${ON_ACTIVE_NODE})`);
  }

  envelopesOf(item: Item): Generator<ListedEnvelope> {
    return this.#rowsOf(item, 'envelopes', ['recipient_id']);
  }

  /** `key` orders an item's rows, and is unique among them. */
  *#rowsOf<Row>(
    { id }: Item,
    table: string,
    key: readonly (keyof Row & string)[],
    filter = '',
  ): Generator<Row> {
    const read = (condition: string, after: Parameter[]): Row[] =>
      this.#db.all(
        `SELECT * FROM ${table} WHERE item = ? ${filter} ${condition} ORDER BY ${key.join()} LIMIT ${PAGE_ROWS}`,
        id,
        ...after,
      );
    for (let page = read('', []); ;) {
      yield* page;
      const last = page[PAGE_ROWS - 1];
      if (!last) return;
      page = read(
        `AND (${key.join()}) > (${key.map(() => '?').join()})`,
        key.map((column) => last[column] as Parameter),
      );
    }
  }
}

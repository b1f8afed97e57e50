import type { Entity, EntityType } from '../protocol/fields.js';
import type { Database } from './database.js';
import type { KeyEnvelope, Version } from './items.js';
import type { Location } from './locations.js';
import { pagesByTime } from './pages.js';

export interface Item extends Entity {
  readonly id: number;
  readonly parent_folder_id: string | null;
  readonly encrypted_name: string | null;
  readonly created_at: number;
  readonly updated_at: number;
  readonly preferred_version: number | null;
  readonly is_deleted: 0 | 1;
}

type OfItem<Row> = Row & { readonly item: number };
export type ListedVersion = OfItem<Version> & { readonly created_at: number };
export type ListedLocation = Location & { readonly created_at: number };
export type ListedEnvelope = OfItem<KeyEnvelope> & { readonly updated_at: number };

const SELECT_ITEMS = `SELECT *, EXISTS (
    SELECT 1 FROM tombstones AS t
    WHERE t.catalog = items.catalog AND t.entity_type = items.entity_type AND t.entity_id = items.entity_id
  ) AS is_deleted FROM items WHERE catalog = ? AND entity_type = ?`;

/** Reads one catalog in bulk: a page of items, and then the rows that belong to them. */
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

  versionsOf(items: readonly Item[]): Map<number, ListedVersion[]> {
    return this.#rowsOf(items, 'versions', 'version_number');
  }

  locationsOf(items: readonly Item[]): Map<number, ListedLocation[]> {
    return this.#rowsOf(items, 'locations', 'version_number, shard_index, node_id');
  }

  envelopesOf(items: readonly Item[]): Map<number, ListedEnvelope[]> {
    return this.#rowsOf(items, 'envelopes', 'recipient_id');
  }

  #rowsOf<Row>(items: readonly Item[], table: string, order: string): Map<number, OfItem<Row>[]> {
    const byItem = new Map(items.map(({ id }) => [id, [] as OfItem<Row>[]]));
    const rows = this.#db.all<OfItem<Row>>(
      `SELECT * FROM ${table} WHERE item IN (SELECT value FROM json_each(?)) ORDER BY item, ${order}`,
      JSON.stringify([...byItem.keys()]),
    );
    for (const row of rows) byItem.get(row.item)?.push(row);
    return byItem;
  }
}

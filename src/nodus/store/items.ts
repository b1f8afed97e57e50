import type { Entity } from '../protocol/fields.js';
import type { Records } from '../protocol/records.js';
import type { Database } from './database.js';

type Naming = Pick<Records['folder'], 'parent_folder_id' | 'encrypted_name'>;
export type Version = Omit<Records['file_version'], 'file_id' | keyof Naming>;
export type KeyEnvelope = Omit<Records['key_envelope'], 'file_id' | 'created_at'>;

export const fileOf = (entity_id: string): Entity => ({ entity_type: 'file', entity_id });
export const folderOf = (entity_id: string): Entity => ({ entity_type: 'folder', entity_id });

/** One catalog's files and folders, with their versions and key envelopes. An `item` is a row id. */
export class Items {
  readonly #db: Database;
  readonly #catalog: number;
  readonly #accountId: string;

  constructor(db: Database, catalog: number, accountId: string) {
    this.#db = db;
    this.#catalog = catalog;
    this.#accountId = accountId;
  }

  find({ entity_type, entity_id }: Entity): number | undefined {
    return this.#db.get<{ id: number }>(
      'SELECT id FROM items WHERE entity_id = ? AND entity_type = ? AND catalog = ?',
      entity_id,
      entity_type,
      this.#catalog,
    )?.id;
  }

  /** True if the id belongs to another account. */
  isForeign({ entity_type, entity_id }: Entity): boolean {
    return this.#db.has(
      `SELECT 1 FROM items CROSS JOIN catalogs ON catalogs.id = catalog
       WHERE entity_id = ? AND entity_type = ? AND account_id != ?`,
      entity_id,
      entity_type,
      this.#accountId,
    );
  }

  /** Creates the item if need be, and returns it. With `naming`, it gets that parent and name. */
  put(entity: Entity, atMs: number, naming?: Naming): number {
    const item = this.find(entity);
    const [parent, name] = [naming?.parent_folder_id, naming?.encrypted_name];
    if (item === undefined) {
      return this.#db.insert(
        'INSERT INTO items VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, 0)',
        this.#catalog,
        entity.entity_type,
        entity.entity_id,
        parent,
        name,
        atMs,
        atMs,
      );
    }
    if (naming)
      this.#db.run(
        'UPDATE items SET parent_folder_id = ?, encrypted_name = ? WHERE id = ?',
        parent,
        name,
        item,
      );
    this.#db.run('UPDATE items SET updated_at = ? WHERE id = ?', atMs, item);
    return item;
  }

  /** Its versions, key envelopes and locations go with it. */
  delete(item: number): void {
    this.#db.run('DELETE FROM items WHERE id = ?', item);
  }

  findVersion(item: number, number: number): Version | undefined {
    return this.#db.get(
      'SELECT * FROM versions WHERE item = ? AND version_number = ?',
      item,
      number,
    );
  }

  /** Returns the file's item, if the file has that version. */
  withVersion(fileId: string, number: number): number | undefined {
    const item = this.find(fileOf(fileId));
    return item !== undefined && this.findVersion(item, number) ? item : undefined;
  }

  highestVersion(item: number): number {
    return this.#db.number('SELECT max(version_number) FROM versions WHERE item = ?', item);
  }

  putVersion(item: number, version: Version, atMs: number): void {
    this.#db.run(
      'INSERT OR REPLACE INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?)',
      item,
      version.version_number,
      version.parent_version_id,
      version.shard_count,
      version.version_hash,
      version.conflict_status ?? 'none',
      version.conflicted_name,
      atMs,
    );
  }

  /** True if a version with another number has this parent. */
  hasSibling(item: number, parent: number, number: number): boolean {
    return this.#db.has(
      `SELECT 1 FROM versions INDEXED BY versions_by_parent
       WHERE item = ? AND parent_version_id = ? AND version_number != ?`,
      item,
      parent,
      number,
    );
  }

  flagChildren(item: number, parent: number): void {
    this.#db.run(
      `UPDATE versions INDEXED BY versions_by_parent SET conflict_status = 'flagged'
       WHERE item = ? AND parent_version_id = ? AND conflict_status IN ('none', 'resolved')`,
      item,
      parent,
    );
  }

  flag(item: number, number: number): void {
    this.#db.run(
      "UPDATE versions SET conflict_status = 'flagged' WHERE item = ? AND version_number = ?",
      item,
      number,
    );
  }

  countFlagged(item: number): number {
    return this.#db.number(
      "SELECT count(*) FROM versions INDEXED BY flagged_versions WHERE item = ? AND conflict_status = 'flagged'",
      item,
    );
  }

  /** Resolves the flagged versions, and prefers `keep` if that version exists. */
  resolve(item: number, keep: number | null | undefined): void {
    this.#db.run(
      "UPDATE versions INDEXED BY flagged_versions SET conflict_status = 'resolved' WHERE item = ? AND conflict_status = 'flagged'",
      item,
    );
    if (typeof keep === 'number' && this.findVersion(item, keep))
      this.#db.run('UPDATE items SET preferred_version = ? WHERE id = ?', keep, item);
  }

  /** Copies what snapshots lack, the times and the preferred version, from `earlier`, the item's row in the old catalog. */
  restoreHistory(item: number, earlier: number): void {
    this.#db.run(
      `UPDATE items SET
         created_at = old.created_at,
         updated_at = iif(items.encrypted_name IS old.encrypted_name AND items.parent_folder_id IS old.parent_folder_id,
                          old.updated_at, items.updated_at),
         preferred_version = coalesce(
           (SELECT version_number FROM versions WHERE item = items.id AND version_number = old.preferred_version),
           items.preferred_version)
       FROM items AS old WHERE items.id = ? AND old.id = ?`,
      item,
      earlier,
    );
    this.#db.run(
      `UPDATE versions SET created_at = old.created_at FROM versions AS old
       WHERE versions.item = ? AND old.item = ? AND old.version_number = versions.version_number`,
      item,
      earlier,
    );
  }

  /**
   * Adds to a rebuilt item the name, versions and key envelopes that only `earlier` has. It sets `is_inherited` and
   * returns true if any were added, or if `isAbsent` says that the snapshot did not have the item at all.
   */
  inherit(item: number, earlier: number, isAbsent: boolean): boolean {
    const copies = [
      `UPDATE items SET parent_folder_id = old.parent_folder_id, encrypted_name = old.encrypted_name
       FROM items AS old WHERE items.id = ?1 AND old.id = ?2 AND items.encrypted_name IS NULL AND old.encrypted_name IS NOT NULL`,
      `INSERT OR IGNORE INTO versions SELECT ?1, version_number, parent_version_id, shard_count, version_hash,
         conflict_status, conflicted_name, created_at FROM versions WHERE item = ?2`,
      `INSERT OR IGNORE INTO envelopes SELECT ?1, recipient_id, recipient_kind, encrypted_key, updated_at
       FROM envelopes WHERE item = ?2`,
    ];
    const gained = copies.reduce((rows, sql) => rows + this.#db.run(sql, item, earlier), 0);
    if (gained === 0 && !isAbsent) return false;
    this.#db.run('UPDATE items SET is_inherited = 1 WHERE id = ?', item);
    return true;
  }

  putEnvelope(item: number, key: KeyEnvelope, atMs: number): void {
    this.#db.run(
      'INSERT OR REPLACE INTO envelopes VALUES (?, ?, ?, ?, ?)',
      item,
      key.recipient_id,
      key.recipient_kind,
      key.encrypted_key,
      atMs,
    );
  }
}

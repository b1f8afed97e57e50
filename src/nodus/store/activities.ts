import type { Records } from '../protocol/records.js';
import type { Database } from './database.js';

type Activity = Records['activity'] & { readonly created_at: number };

/** One catalog's activity feed. */
export class Activities {
  readonly #db: Database;
  readonly #catalog: number;

  constructor(db: Database, catalog: number) {
    this.#db = db;
    this.#catalog = catalog;
  }

  /** An entry whose id is already present is ignored. */
  add(entry: Activity): void {
    this.#db.run(
      'INSERT OR IGNORE INTO activities VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)',
      this.#catalog,
      entry.activity_id,
      entry.device_id,
      entry.kind,
      entry.outcome,
      entry.file_id,
      entry.path,
      entry.detail,
      entry.created_at,
    );
  }

  newest(limit: number): Activity[] {
    return this.#db.all(
      `SELECT activity_id, kind, outcome, file_id, path, detail, created_at, device_id
       FROM activities WHERE catalog = ? ORDER BY created_at DESC, id DESC LIMIT ?`,
      this.#catalog,
      limit,
    );
  }
}

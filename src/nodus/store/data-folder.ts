// What is in `data_dir`, and the locks on it.
import { join } from 'node:path';
import { Database, codeOf } from './database.js';
import { migrate } from './migrations.js';

export const databaseIn = (dir: string): string => join(dir, 'relay.db');
export const bufferIn = (dir: string): string => join(dir, 'buffer');
export const stagingIn = (dir: string): string => join(dir, 'staging');

/**
 * FULL makes a commit wait for the disk. Recursive triggers make a REPLACE fire the delete triggers.
 * A checkpoint at 32 MiB, and not at 4, takes 40% more events a second in an account of 100,000 files.
 */
const PRAGMAS = `
  PRAGMA busy_timeout = 5000;
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = FULL;
  PRAGMA foreign_keys = ON;
  PRAGMA recursive_triggers = ON;
  PRAGMA temp_store = MEMORY;
  PRAGMA cache_size = -32768;
  PRAGMA wal_autocheckpoint = 8192;
  PRAGMA journal_size_limit = 41943040;
`;

export function openDatabase(dir: string): Database {
  const db = new Database(databaseIn(dir));
  db.exec(PRAGMAS);
  migrate(db);
  return db;
}

/** The copy is of one moment, and the relay can write meanwhile. */
export function copyDatabase(fromDir: string, toDir: string): void {
  const db = new Database(databaseIn(fromDir));
  db.exec('PRAGMA busy_timeout = 5000');
  db.run('VACUUM INTO ?', databaseIn(toDir));
}

/** The files that the database in `dir` refers to. */
export function bufferedIds(dir: string): string[] {
  return new Database(databaseIn(dir))
    .all<{ buffer_id: string }>(
      'SELECT DISTINCT buffer_id FROM locations WHERE buffer_id IS NOT NULL',
    )
    .map(({ buffer_id }) => buffer_id);
}

/** A lock between processes, which the system releases if its holder is killed. Node has no flock, but SQLite has. */
export class Lock {
  readonly #db: Database;

  constructor(dir: string, name: 'relay' | 'backup') {
    this.#db = new Database(join(dir, `${name}.lock`));
  }

  /** Returns false if another process still holds it after `waitMs`. */
  take(waitMs = 0): boolean {
    try {
      this.#db.exec(
        `PRAGMA busy_timeout = ${waitMs}; PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE`,
      );
      return true;
    } catch (error) {
      if (codeOf(error) === 'SQLITE_BUSY') return false;
      throw error;
    }
  }

  release(): void {
    this.#db.exec('ROLLBACK');
  }
}

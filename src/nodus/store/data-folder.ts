// What is in `data_dir`, its lock, and the checks before its database is used.
import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { StartError, messageOf } from '../../util/errors.js';
import { AUTO_CHECKPOINT, Database, codeOf, isDamage } from './database.js';
import { formatOf, migrate } from './migrations.js';

export const databaseIn = (dir: string): string => join(dir, 'relay.db');
export const walIn = (dir: string): string => join(dir, 'relay.db-wal');
export const bufferIn = (dir: string): string => join(dir, 'buffer');
export const stagingIn = (dir: string): string => join(dir, 'staging');
export const restoringIn = (dir: string): string => join(dir, 'restoring');

/**
 * The bundled SQLite 3.45 can corrupt a WAL database if two connections write or checkpoint at once, so
 * this one locks all others out. That also spares it the shared memory that some file systems cannot map.
 * FULL makes a commit wait for the disk. Recursive triggers make a REPLACE fire the delete triggers.
 * A backup copies the file as it is, so what is deleted is overwritten.
 */
const PRAGMAS = `
  PRAGMA busy_timeout = 5000;
  PRAGMA locking_mode = EXCLUSIVE;
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = FULL;
  PRAGMA secure_delete = ON;
  PRAGMA foreign_keys = ON;
  PRAGMA recursive_triggers = ON;
  PRAGMA temp_store = MEMORY;
  PRAGMA cache_size = -32768;
  PRAGMA journal_size_limit = 41943040;
  ${AUTO_CHECKPOINT}
`;

/** The database is missing, empty or damaged. The message reads like "is damaged"; `describeFault` adds the path. */
export class BadDatabase extends Error {}

export const describeFault = (dir: string, error: unknown): string =>
  error instanceof BadDatabase ? `${databaseIn(dir)} ${error.message}` : messageOf(error);

const sizeOf = (path: string): number => statSync(path, { throwIfNoEntry: false })?.size ?? 0;

export const hasDatabase = (dir: string): boolean => sizeOf(databaseIn(dir)) > 0;

function connect(dir: string): Database {
  const db = new Database(databaseIn(dir));
  db.exec(PRAGMAS);
  return db;
}

/** Checks for the file first, because SQLite would create a missing one and delete the write-ahead log beside it. */
export function openExisting(dir: string): Database {
  if (!hasDatabase(dir)) throw new BadDatabase('is missing or empty');
  return connect(dir);
}

/** Opens an existing database, and reads all of it to find damage. It runs no migration. */
export function openChecked(dir: string): Database {
  try {
    const db = openExisting(dir);
    const verdict = db.get<{ quick_check: string }>('PRAGMA quick_check(1)')?.quick_check;
    if (verdict !== 'ok') throw new BadDatabase('is damaged');
    return db;
  } catch (error) {
    throw isDamage(error) ? new BadDatabase('is damaged') : error;
  }
}

/** Opens and migrates the database. It creates one only if the folder shows no sign of earlier data. */
export function openDatabase(dir: string): Database {
  const hasShards = existsSync(bufferIn(dir)) && readdirSync(bufferIn(dir)).length > 0;
  const hasHadData = hasShards || sizeOf(walIn(dir)) > 0 || existsSync(restoringIn(dir));
  const db = hasHadData || hasDatabase(dir) ? openChecked(dir) : connect(dir);
  const hasHadAccounts =
    formatOf(db) > 0 && db.has("SELECT 1 FROM sqlite_sequence WHERE name = 'catalogs'");
  if (hasShards && !hasHadAccounts) throw new BadDatabase('is empty');
  migrate(db);
  return db;
}

/** Locks a file through SQLite, since Node has no flock. Returns undefined if still locked after `waitMs`. */
function lockFile(path: string, waitMs: number): (() => void) | undefined {
  const db = new Database(path);
  try {
    db.exec(`PRAGMA busy_timeout = ${waitMs}; PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE`);
    return () => db.exec('ROLLBACK');
  } catch (error) {
    if (/^SQLITE_(BUSY|PERM|IOERR_\w*LOCK)/.test(codeOf(error))) return undefined;
    throw error;
  }
}

/**
 * Takes the folder for this process, and returns the function that releases it. The system releases it
 * if the process is killed. Returns undefined if another process has it.
 */
export function lockFolder(dir: string, waitMs: number): (() => void) | undefined {
  const release = lockFile(join(dir, 'relay.lock'), waitMs);
  if (release) return release;
  // SQLite reports "no lock support" like "already locked". Locking a new file tells the two apart.
  const probe = join(dir, `${randomUUID()}.lock`);
  const releaseProbe = lockFile(probe, 0);
  releaseProbe?.();
  rmSync(probe, { force: true });
  if (releaseProbe) return undefined;
  throw new StartError(
    `the file system of ${dir} cannot lock files, which the database needs: use a local disk`,
    'data_dir',
  );
}

/** Turns any failure to open the folder into one line for the operator. */
export function explainFailure(dir: string, error: unknown): StartError {
  if (error instanceof StartError) return error;
  if (codeOf(error) === 'SQLITE_BUSY')
    return new StartError(`another program has ${databaseIn(dir)} open`, 'data_dir');
  return new StartError(
    error instanceof BadDatabase
      ? `${describeFault(dir, error)}, and nothing was deleted: run "nodus-relay restore <backup>", or move the folder away to start anew`
      : `cannot use ${dir}: ${messageOf(error)}`,
    'data_dir',
  );
}

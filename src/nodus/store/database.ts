// A typed wrapper around libsql. No other file uses libsql directly.
import { createRequire } from 'node:module';
import { StartError, ignore } from '../../util/errors.js';

/** libsql aborts the process if it is given a boolean. Undefined is bound as NULL. */
export type Parameter = string | number | null | undefined;

interface Statement {
  run(parameters: Parameter[]): { changes: number; lastInsertRowid: number };
  get(parameters: Parameter[]): unknown;
  all(parameters: Parameter[]): unknown[];
}

interface Connection {
  readonly inTransaction: boolean;
  prepare(sql: string): Statement;
  exec(sql: string): void;
}

/** libsql is optional, so that the package compiles and installs where it has no build. */
function connect(path: string): Connection {
  let Driver: new (path: string) => Connection;
  try {
    Driver = createRequire(import.meta.url)('libsql') as typeof Driver;
  } catch {
    throw new StartError(
      `its database, the optional package libsql, is not installed for ${process.platform} on ${process.arch}`,
    );
  }
  return new Driver(path);
}

export const codeOf = (error: unknown): string => String((error as { code?: unknown }).code);

export const isDiskFull = (error: unknown): boolean =>
  ['SQLITE_FULL', 'ENOSPC', 'EDQUOT'].includes(codeOf(error));

export const isDamage = (error: unknown): boolean => /^SQLITE_(CORRUPT|NOTADB)/.test(codeOf(error));

/** A checkpoint at 32 MiB, and not at 4, takes 40% more events a second in an account of 100,000 files. */
export const AUTO_CHECKPOINT = 'PRAGMA wal_autocheckpoint = 8192';

interface Transaction {
  readonly afterCommit: (() => void)[];
  /** The first statement error. SQLite may have rolled back already, so later statements must not run. */
  failure?: Error;
}

/* eslint-disable @typescript-eslint/no-unnecessary-type-parameters -- A query states its row's type. */
/**
 * libsql cannot reset a statement. One that fails on a lock stays active, and SQLite then puts off every
 * implicit commit without a word. So each write runs in an explicit transaction, which takes its lock
 * first and whose COMMIT either succeeds or throws, and a statement that has failed is never used again.
 */
export class Database {
  /** `failing` lasts from a failed statement until `retryIfFailing` succeeds. `damaged` is never cleared. */
  state: 'ok' | 'failing' | 'damaged' = 'ok';
  /** True while a backup copies the main file. */
  isHeld = false;
  /** Called with any error that an `afterCommit` step throws. */
  onLateError: (error: unknown) => void = ignore;
  readonly #connection: Connection;
  readonly #statements = new Map<string, Statement>();
  #transaction: Transaction | undefined;
  #mustRollBack = false;
  #isClosed = false;

  constructor(path: string) {
    this.#connection = connect(path);
  }

  /** Runs statements that are not cached, such as pragmas and migrations. */
  exec(sql: string): void {
    this.#attempt(sql, () => this.#connection.exec(sql));
  }

  /** Returns how many rows changed. */
  run(sql: string, ...parameters: Parameter[]): number {
    return this.#write(sql, parameters).changes;
  }

  /** Returns the new row's id. */
  insert(sql: string, ...parameters: Parameter[]): number {
    return this.#write(sql, parameters).lastInsertRowid;
  }

  /** libsql adds a field to this row, so it must not be sent to a peer as it is. */
  get<Row>(sql: string, ...parameters: Parameter[]): Row | undefined {
    return this.#attempt(sql, () => this.#prepare(sql).get(parameters)) as Row | undefined;
  }

  all<Row>(sql: string, ...parameters: Parameter[]): Row[] {
    return this.#attempt(sql, () => this.#prepare(sql).all(parameters)) as Row[];
  }

  has(sql: string, ...parameters: Parameter[]): boolean {
    return this.get(sql, ...parameters) !== undefined;
  }

  /** Returns the first column of the first row, or 0 if there is none. */
  number(sql: string, ...parameters: Parameter[]): number {
    const [value] = Object.values(
      this.get<Record<string, number | null>>(sql, ...parameters) ?? {},
    );
    return value ?? 0;
  }

  /** When it returns, the changes are on disk. If it throws, none are made. It can be nested. */
  transaction<T>(work: () => T): T {
    if (this.#transaction) return work();
    const transaction: Transaction = { afterCommit: [] };
    let result: T;
    try {
      this.exec('BEGIN IMMEDIATE');
      this.#transaction = transaction;
      result = work();
      this.exec('COMMIT');
    } catch (error) {
      this.#mustRollBack = true;
      throw error;
    } finally {
      this.#transaction = undefined;
    }
    for (const step of transaction.afterCommit) this.afterCommit(step);
    return result;
  }

  /** Runs `step` once the open transaction, if any, is on disk. Its failure does not fail the committed work. */
  afterCommit(step: () => void): void {
    try {
      if (this.#transaction) this.#transaction.afterCommit.push(step);
      else step();
    } catch (error) {
      this.onLateError(error);
    }
  }

  /** Makes a small write, to learn whether the disk works again. */
  retryIfFailing(): void {
    if (this.state !== 'failing') return;
    // After a checkpoint the log's space is used again, so that it need not grow.
    if (!this.isHeld) this.exec('PRAGMA wal_checkpoint');
    this.run('INSERT OR REPLACE INTO health VALUES (1, random())');
    this.state = 'ok';
  }

  /** Checkpoints, then keeps writes in the WAL until the returned function is called, so a backup can copy the file. */
  holdMainFile(): () => void {
    this.exec('PRAGMA wal_checkpoint; PRAGMA wal_autocheckpoint = 0');
    this.isHeld = true;
    return () => {
      this.isHeld = false;
      if (!this.#isClosed) this.exec(AUTO_CHECKPOINT);
    };
  }

  /**
   * Moves the write-ahead log into the main file, and gives up the lock. libsql's own `close` would
   * wait until the statements have been garbage-collected.
   */
  close(): void {
    try {
      this.exec('PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL');
      // The lock is released at the end of the next read.
      this.number('PRAGMA user_version');
    } finally {
      this.#isClosed = true;
    }
  }

  #write(sql: string, parameters: Parameter[]): ReturnType<Statement['run']> {
    return this.transaction(() => this.#attempt(sql, () => this.#prepare(sql).run(parameters)));
  }

  #attempt<T>(sql: string, step: () => T): T {
    if (this.#isClosed) throw new Error('the database is closed');
    if (this.#transaction?.failure) throw this.#transaction.failure;
    try {
      // A rollback can fail too, so it is tried before each statement until it has worked.
      if (this.#mustRollBack && this.#connection.inTransaction) this.#connection.exec('ROLLBACK');
      this.#mustRollBack = false;
      return step();
    } catch (error) {
      this.#statements.delete(sql);
      if (this.#transaction) this.#transaction.failure = error as Error;
      if (this.state !== 'damaged') this.state = isDamage(error) ? 'damaged' : 'failing';
      throw error;
    }
  }

  #prepare(sql: string): Statement {
    let statement = this.#statements.get(sql);
    if (!statement) this.#statements.set(sql, (statement = this.#connection.prepare(sql)));
    return statement;
  }
}

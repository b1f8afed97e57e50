// A typed wrapper around libsql, which is the only file that knows it.
import { createRequire } from 'node:module';
import { StartError } from '../../util/errors.js';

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

/* eslint-disable @typescript-eslint/no-unnecessary-type-parameters -- A query states its row's type. */
export class Database {
  /** True from a write that SQLite fails until `retryIfFailing` succeeds. */
  isFailing = false;
  readonly #connection: Connection;
  readonly #statements = new Map<string, Statement>();

  constructor(path: string) {
    this.#connection = connect(path);
  }

  exec(sql: string): void {
    this.#writing(() => this.#connection.exec(sql));
  }

  /** Returns how many rows changed. */
  run(sql: string, ...parameters: Parameter[]): number {
    return this.#writing(() => this.#prepare(sql).run(parameters)).changes;
  }

  /** Returns the new row's id. */
  insert(sql: string, ...parameters: Parameter[]): number {
    return this.#writing(() => this.#prepare(sql).run(parameters)).lastInsertRowid;
  }

  /** libsql adds a field to this row, so it must not be sent to a peer as it is. */
  get<Row>(sql: string, ...parameters: Parameter[]): Row | undefined {
    return this.#prepare(sql).get(parameters) as Row | undefined;
  }

  all<Row>(sql: string, ...parameters: Parameter[]): Row[] {
    return this.#prepare(sql).all(parameters) as Row[];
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

  /** When it returns, the changes are on disk. If `work` throws, none are made. It can be nested. */
  transaction<T>(work: () => T): T {
    const isOpen = (): boolean => this.#connection.inTransaction;
    if (isOpen()) return work();
    try {
      this.exec('BEGIN IMMEDIATE');
      const result = work();
      this.exec('COMMIT');
      return result;
    } catch (error) {
      // After some faults SQLite has rolled back by itself.
      if (isOpen()) this.exec('ROLLBACK');
      throw error;
    }
  }

  /** Makes a small write, to learn whether the disk works again. */
  retryIfFailing(): void {
    if (!this.isFailing) return;
    // After a checkpoint the log's space is used again, so that it need not grow.
    this.exec('PRAGMA wal_checkpoint');
    this.run('INSERT OR REPLACE INTO health VALUES (1, random())');
    this.isFailing = false;
  }

  #writing<T>(write: () => T): T {
    try {
      return write();
    } catch (error) {
      this.isFailing = true;
      throw error;
    }
  }

  #prepare(sql: string): Statement {
    let statement = this.#statements.get(sql);
    if (!statement) this.#statements.set(sql, (statement = this.#connection.prepare(sql)));
    return statement;
  }
}

import { randomUUID } from 'node:crypto';
import { DAY_MS, type Clock } from '../../util/clock.js';
import { digestOf, randomHex } from '../protocol/secrets.js';
import type { Database } from './database.js';

export const LOGIN_MS = 30 * DAY_MS;
const MAX_LOGINS = 10;

export interface Account {
  readonly id: string;
  readonly email: string;
  readonly password_hash: string;
  readonly recovery_public_key: string | null;
}

export interface Login {
  readonly digest: string;
  readonly account_id: string;
  readonly device_id: string;
  readonly expires_at: number;
}

/** Accounts and their logins. A login is revoked by deleting it. */
export class Accounts {
  readonly #db: Database;
  readonly #clock: Clock;

  constructor(db: Database, clock: Clock) {
    this.#db = db;
    this.#clock = clock;
  }

  get size(): number {
    return this.#db.number('SELECT count(*) FROM accounts');
  }

  ids(): string[] {
    return this.#db.all<Account>('SELECT id FROM accounts').map(({ id }) => id);
  }

  /** The account must exist. */
  get(id: string): Account {
    return this.#db.get('SELECT * FROM accounts WHERE id = ?', id) as Account;
  }

  byEmail(email: string): Account | undefined {
    return this.#db.get('SELECT * FROM accounts WHERE email = ?', email);
  }

  create(email: string, passwordHash: string, recoveryKey: string | null | undefined): string {
    const id = randomUUID();
    const nowMs = this.#clock.wallMs();
    this.#db.run(
      'INSERT INTO accounts VALUES (?, ?, ?, ?, ?)',
      id,
      email,
      passwordHash,
      recoveryKey,
      nowMs,
    );
    this.#db.run('INSERT INTO catalogs (account_id, is_live) VALUES (?, 1)', id);
    return id;
  }

  setPassword(id: string, passwordHash: string): void {
    this.#db.run('UPDATE accounts SET password_hash = ? WHERE id = ?', passwordHash, id);
  }

  setRecoveryKey(id: string, key: string): void {
    this.#db.run('UPDATE accounts SET recovery_public_key = ? WHERE id = ?', key, id);
  }

  /** Returns the login with this digest, if it is still valid. */
  findLogin(digest: string): Login | undefined {
    return this.#db.get(
      'SELECT * FROM logins WHERE digest = ? AND expires_at > ?',
      digest,
      this.#clock.wallMs(),
    );
  }

  /** Issues a login, and revokes the oldest if there are too many. */
  addLogin(account_id: string, device_id: string): { token: string; login: Login } {
    const token = randomHex();
    const [digest, expires_at] = [digestOf(token), this.#clock.wallMs() + LOGIN_MS];
    this.#db.run(
      'INSERT INTO logins VALUES (NULL, ?, ?, ?, ?)',
      digest,
      account_id,
      device_id,
      expires_at,
    );
    this.#db.run(
      `DELETE FROM logins WHERE position IN
         (SELECT position FROM logins WHERE account_id = ? ORDER BY position DESC LIMIT -1 OFFSET ?)`,
      account_id,
      MAX_LOGINS,
    );
    return { token, login: { digest, account_id, device_id, expires_at } };
  }

  revokeLogin({ digest }: Login): void {
    this.#db.run('DELETE FROM logins WHERE digest = ?', digest);
  }

  /** Revokes the logins of one device, or else all of the account's. */
  revokeLogins(accountId: string, deviceId?: string): void {
    this.#db.run(
      'DELETE FROM logins WHERE account_id = ? AND device_id = coalesce(?, device_id)',
      accountId,
      deviceId,
    );
  }
}

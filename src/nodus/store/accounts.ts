import { randomUUID } from 'node:crypto';
import { DAY_MS, type Clock } from '../../util/clock.js';
import { digestOf, randomHex } from '../protocol/secrets.js';
import type { Database } from './database.js';
import { PAGE_ROWS } from './pages.js';

const MAX_LOGINS = 10;

export interface Account {
  readonly id: string;
  readonly email: string;
  readonly password_hash: string;
  readonly recovery_public_key: string | null;
  /** When the password or the recovery key last changed. */
  readonly credentials_changed_at: number;
  readonly snapshot_node: string | null;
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

  find(id: string): Account | undefined {
    return this.#db.get('SELECT * FROM accounts WHERE id = ?', id);
  }

  /** The account must exist. */
  get(id: string): Account {
    return this.find(id) as Account;
  }

  byEmail(email: string): Account | undefined {
    return this.#db.get('SELECT * FROM accounts WHERE email = ?', email);
  }

  create(email: string, passwordHash: string, recoveryKey: string | null | undefined): string {
    const id = randomUUID();
    const nowMs = this.#clock.wallMs();
    this.#db.run(
      `INSERT INTO accounts (id, email, password_hash, recovery_public_key, created_at)
       VALUES (?, ?, ?, ?, ?)`,
      id,
      email,
      passwordHash,
      recoveryKey,
      nowMs,
    );
    this.#db.run('INSERT INTO catalogs (account_id, is_live) VALUES (?, 1)', id);
    this.#db.run('DELETE FROM allowed_emails WHERE email = ?', email);
    return id;
  }

  /** Lets this email register for a day. */
  allow(email: string): void {
    const nowMs = this.#clock.wallMs();
    this.#db.run('DELETE FROM allowed_emails WHERE expires_at <= ?', nowMs);
    this.#db.run('INSERT OR REPLACE INTO allowed_emails VALUES (?, ?)', email, nowMs + DAY_MS);
  }

  isAllowed(email: string): boolean {
    return this.#db.has(
      'SELECT 1 FROM allowed_emails WHERE email = ? AND expires_at > ?',
      email,
      this.#clock.wallMs(),
    );
  }

  setCredentials(account: Account, changedAtMs = this.#clock.wallMs()): void {
    this.#db.run(
      'UPDATE accounts SET password_hash = ?, recovery_public_key = ?, credentials_changed_at = ? WHERE id = ?',
      account.password_hash,
      account.recovery_public_key,
      changedAtMs,
      account.id,
    );
  }

  retireKey(id: string, recoveryKey: string): void {
    this.#db.run('INSERT OR IGNORE INTO retired_keys VALUES (?, ?)', id, recoveryKey);
  }

  /** True for a recovery key that the account has replaced, and not taken back. */
  hasRetired(id: string, recoveryKey: string): boolean {
    return this.#db.has(
      `SELECT 1 FROM retired_keys CROSS JOIN accounts ON id = account_id
       WHERE account_id = ? AND key = ? AND key IS NOT recovery_public_key`,
      id,
      recoveryKey,
    );
  }

  setSnapshotNode(id: string, nodeId: string): void {
    this.#db.run('UPDATE accounts SET snapshot_node = ? WHERE id = ?', nodeId, id);
  }

  /** Its events and its catalogs may be large, so they are only marked, and erased later. */
  delete(id: string): void {
    this.#db.transaction(() => {
      for (const table of [
        'logins',
        'pairings',
        'subscriptions',
        'peers',
        'origins',
        'retired_keys',
      ])
        this.#db.run(`DELETE FROM ${table} WHERE account_id = ?`, id);
      this.#db.run('UPDATE catalogs SET account_id = NULL, is_live = 0 WHERE account_id = ?', id);
      this.#db.run('DELETE FROM accounts WHERE id = ?', id);
      this.#db.run('INSERT OR REPLACE INTO deleted_accounts VALUES (?, 0)', id);
    });
  }

  deletedIds(): string[] {
    return this.#db.all<Account>('SELECT id FROM deleted_accounts').map(({ id }) => id);
  }

  /** Erases a few events of a deleted account. Returns false if there are none. */
  eraseSome(): boolean {
    const id = this.#db.get<Account>('SELECT id FROM deleted_accounts WHERE NOT is_erased')?.id;
    if (id === undefined) return false;
    const erase = (table: string): boolean =>
      this.#db.run(
        `DELETE FROM ${table} WHERE account_id = ?1 AND event_id IN
           (SELECT event_id FROM ${table} WHERE account_id = ?1 LIMIT ${PAGE_ROWS})`,
        id,
      ) > 0;
    if (!['events', 'skipped_events'].some(erase))
      this.#db.run('UPDATE deleted_accounts SET is_erased = 1 WHERE id = ?', id);
    return true;
  }

  logins(accountId: string): Login[] {
    return this.#db.all('SELECT * FROM logins WHERE account_id = ?', accountId);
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
  addLogin(
    account_id: string,
    device_id: string,
    lifetimeMs: number,
  ): { token: string; login: Login } {
    const token = randomHex();
    const [digest, expires_at] = [digestOf(token), this.#clock.wallMs() + lifetimeMs];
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

import { MINUTE_MS, type Clock } from '../../util/clock.js';
import type { Login } from './accounts.js';
import type { Database } from './database.js';
import type { Peer } from './peers.js';

const LIFETIME_MS = 15 * MINUTE_MS;
/** Includes used and expired codes, so that redeeming one gives a specific error and not `code_unknown`. */
const KEPT_PER_ACCOUNT = 1000;

export interface PairingCode {
  readonly account_id: string;
  readonly expires_at: number;
  readonly is_revoked: 0 | 1;
  /** The node that redeemed the code, or null while it is unused. */
  readonly node_id: string | null;
}

export interface PairingToken extends PairingCode {
  readonly node_id: string;
  readonly device_id: string;
  readonly device_public_key: string;
}

/** Codes pair a node with an account, and tokens pair a device with a node. Both are kept by digest. */
export class Pairings {
  readonly #db: Database;
  readonly #clock: Clock;

  constructor(db: Database, clock: Clock) {
    this.#db = db;
    this.#clock = clock;
  }

  /** Stores a token if `pair` is given, and otherwise a code. Returns its expiry time. */
  add(digest: string, maker: Login, pair?: { node: Peer; device: Peer }): number {
    const { account_id: accountId } = maker;
    const kind = pair ? 'token' : 'code';
    const expiresAtMs = this.#clock.wallMs() + LIFETIME_MS;
    this.#db.transaction(() => {
      this.#db.run(
        'INSERT INTO pairings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, 0)',
        digest,
        accountId,
        kind,
        expiresAtMs,
        pair?.node.id,
        pair?.device.id,
        pair?.device.public_key,
        maker.device_id,
      );
      this.#db.run(
        `DELETE FROM pairings WHERE position IN (SELECT position FROM pairings
           WHERE account_id = ? AND kind = ? ORDER BY position DESC LIMIT -1 OFFSET ?)`,
        accountId,
        kind,
        KEPT_PER_ACCOUNT,
      );
    });
    return expiresAtMs;
  }

  /** Revokes an account's codes and tokens. With `peerId`: those for that peer, made by it, or with no known maker. */
  revoke(accountId: string, peerId?: string): void {
    this.#db.run(
      `UPDATE pairings SET is_revoked = 1
       WHERE account_id = ?1 AND (?2 IS NULL OR made_by IS NULL OR ?2 IN (made_by, device_id, node_id))`,
      accountId,
      peerId,
    );
  }

  findCode(digest: string): PairingCode | undefined {
    return this.#db.get("SELECT * FROM pairings WHERE digest = ? AND kind = 'code'", digest);
  }

  spendCode(digest: string, nodeId: string): void {
    this.#db.run('UPDATE pairings SET node_id = ? WHERE digest = ?', nodeId, digest);
  }

  /** Deletes and returns the token, if it is neither expired nor revoked. */
  spendToken(digest: string): PairingToken | undefined {
    const token = this.#db.get<PairingToken>(
      "SELECT * FROM pairings WHERE digest = ? AND kind = 'token' AND NOT is_revoked AND expires_at > ?",
      digest,
      this.#clock.wallMs(),
    );
    if (token) this.#db.run('DELETE FROM pairings WHERE digest = ?', digest);
    return token;
  }
}

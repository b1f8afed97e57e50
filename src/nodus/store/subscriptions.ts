import type { Login } from './accounts.js';
import type { Database } from './database.js';

export type Category = 'conflicts' | 'sync_complete' | 'device_offline';
/** A category that is not named is on. */
export type Prefs = Readonly<Partial<Record<Category, boolean | null | undefined>>>;

interface Addresses {
  readonly browser: { readonly endpoint: string; readonly p256dh: string; readonly auth: string };
  readonly phone: { readonly token: string };
}
export type SubscriptionKind = keyof Addresses;
export type BrowserAddress = Addresses['browser'];

/** `key` is a browser's endpoint, or a phone's device id. */
export interface Subscription<Kind extends SubscriptionKind = SubscriptionKind> {
  readonly kind: Kind;
  readonly key: string;
  readonly address: Addresses[Kind];
}

/** Where each account's push notices go. */
export class Subscriptions {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  count(accountId: string): number {
    return this.#db.number('SELECT count(*) FROM subscriptions WHERE account_id = ?', accountId);
  }

  /** A preference that is left out keeps its value. */
  put({ account_id, device_id }: Login, { kind, key, address }: Subscription, prefs: Prefs): void {
    this.#db.run(
      `INSERT INTO subscriptions VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
         device_id = excluded.device_id, address = excluded.address, prefs = json_patch(prefs, excluded.prefs)`,
      account_id,
      kind,
      key,
      device_id,
      JSON.stringify(address),
      JSON.stringify(prefs, (_key, value: unknown) => value ?? undefined),
    );
  }

  wanting<Kind extends SubscriptionKind>(
    accountId: string,
    kind: Kind,
    category: Category,
  ): Subscription<Kind>[] {
    return this.#db
      .all<{ key: string; address: string }>(
        'SELECT key, address FROM subscriptions WHERE account_id = ? AND kind = ? AND prefs ->> ? IS NOT 0',
        accountId,
        kind,
        category,
      )
      .map(({ key, address }) => ({ kind, key, address: JSON.parse(address) as Addresses[Kind] }));
  }

  /** True if the subscription still exists with the same address. */
  has(accountId: string, { kind, key, address }: Subscription): boolean {
    return this.#db.has(
      'SELECT 1 FROM subscriptions WHERE account_id = ? AND kind = ? AND key = ? AND address = ?',
      accountId,
      kind,
      key,
      JSON.stringify(address),
    );
  }

  remove(accountId: string, kind: SubscriptionKind, key: string): void {
    this.#db.run(
      'DELETE FROM subscriptions WHERE account_id = ? AND kind = ? AND key = ?',
      accountId,
      kind,
      key,
    );
  }

  removeOf(accountId: string, deviceId: string): void {
    this.#db.run(
      'DELETE FROM subscriptions WHERE account_id = ? AND device_id = ?',
      accountId,
      deviceId,
    );
  }
}

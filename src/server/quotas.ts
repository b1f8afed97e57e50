import type { Address } from '../net/address.js';
import type { ShareKey } from '../net/shares.js';
import type { Clock } from '../util/clock.js';
import { Quota } from '../util/quota.js';
import type { CoreSettings } from './settings.js';

/** The three per-address quotas. They share one table, and each is off at a limit of 0. */
export class Quotas {
  readonly #settings: CoreSettings;
  readonly #windows: Quota<{ requests: number; queries: number; replyBytes: number }>;

  constructor(clock: Clock, settings: CoreSettings) {
    this.#settings = settings;
    const windowMs = (): number => settings.refresh_interval_seconds * 1000;
    this.#windows = new Quota(clock, windowMs, () => ({ requests: 0, queries: 0, replyBytes: 0 }));
  }

  get size(): number {
    return this.#windows.size;
  }

  /** Counts a registration or a reservation. Returns true if it is within the quota. */
  spendRequest(address: Address): boolean {
    const limit = this.#settings.per_ip_request_quota;
    return limit === 0 || ++this.#windows.of(address).requests <= limit;
  }

  /** Counts a discovery, a call or a punch. Returns true if it is within the quota. */
  spendQuery(address: Address): boolean {
    const limit = this.#settings.per_ip_query_quota;
    return limit === 0 || ++this.#windows.of(address).queries <= limit;
  }

  /** Counts a reply's bytes. With `mustFit`, returns false and counts nothing if they exceed the quota. */
  spendReply(share: ShareKey, bytes: number, mustFit: boolean): boolean {
    const limit = this.#settings.per_ip_reply_bytes;
    if (limit === 0) return true;
    const counts = this.#windows.of(share);
    if (mustFit && counts.replyBytes + bytes > limit) return false;
    counts.replyBytes += bytes;
    return true;
  }
}

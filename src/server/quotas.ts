import type { Address } from '../net/address.js';
import type { ShareKey } from '../net/shares.js';
import type { Clock } from '../util/clock.js';
import { Quota } from '../util/quota.js';
import type { CoreSettings } from './settings.js';

const HANDSHAKE_WINDOW_MS = 10_000;
/** TLS handshakes in that time: for one address, and for one address once all together have made `busyAt`. */
const HANDSHAKES = { each: 1000, eachWhenBusy: 20, busyAt: 1500 };
/** Upgrades of one address in that time that cost work and come to nothing. */
const MAX_WASTED_UPGRADES = 20;

/** The per-address quotas. Each is off at a limit of 0. */
export class Quotas {
  readonly #settings: CoreSettings;
  readonly #windows: Quota<{ requests: number; queries: number; replyBytes: number }>;
  readonly #handshakes: Quota<{ count: number; wasted: number }>;

  constructor(clock: Clock, settings: CoreSettings) {
    this.#settings = settings;
    const windowMs = (): number => settings.refresh_interval_seconds * 1000;
    this.#windows = new Quota(clock, windowMs, () => ({ requests: 0, queries: 0, replyBytes: 0 }));
    this.#handshakes = new Quota(
      clock,
      () => HANDSHAKE_WINDOW_MS,
      () => ({ count: 0, wasted: 0 }),
    );
  }

  get size(): number {
    return this.#windows.size + this.#handshakes.size;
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

  /** A host that has been called must connect again, which is not its own doing. */
  refundHandshake(share: ShareKey): void {
    const own = this.#handshakes.of(share);
    own.count = Math.max(0, own.count - 1);
  }

  wastedUpgrade(share: ShareKey): void {
    this.#handshakes.of(share).wasted++;
  }

  /** Counts the start of an upgrade, which over TLS costs a signature. This quota is off where that of queries is. */
  spendUpgrade(share: ShareKey, isTls: boolean): boolean {
    if (this.#settings.per_ip_query_quota === 0) return true;
    const [own, all] = [this.#handshakes.of(share), this.#handshakes.of('all')];
    if (own.wasted >= MAX_WASTED_UPGRADES) return false;
    if (!isTls) return true;
    const limit = all.count < HANDSHAKES.busyAt ? HANDSHAKES.each : HANDSHAKES.eachWhenBusy;
    if (own.count >= limit) return false;
    own.count++;
    all.count++;
    return true;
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

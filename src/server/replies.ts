import type { ShareKey } from '../net/shares.js';
import type { Relay } from '../relay/relay.js';
import { Quota } from '../util/quota.js';
import type { CoreSettings } from './settings.js';

/** While traffic is paced, an address may be this far in debt before its replies wait. */
const CREDIT_BYTES = 64 * 1024;
/** A stranger's large records can make a page this large, so this much of it goes on credit too. */
const ONE_PAGE_BYTES = 256 * 1024;
/** An address that is this far in debt is flooding, since no query is answered past the two above. */
const FLOOD_BYTES = 512 * 1024;
/** Smaller replies are never delayed. */
const SMALL_BYTES = 1024;
const MAX_DELAY_MS = 2000;

/** Charges each address for the replies that it causes: against its quota, and its share of the pace. */
export class Replies {
  readonly #settings: CoreSettings;
  readonly #relay: Relay;
  readonly #quota: Quota;

  constructor(settings: CoreSettings, relay: Relay) {
    this.#settings = settings;
    this.#relay = relay;
    this.#quota = new Quota(relay.clock);
  }

  get quotaWindows(): number {
    return this.#quota.size;
  }

  /** Charges for the answer to a query, and returns how long to delay it, or else refuses it. */
  admit(share: ShareKey, bytes: number): number | 'quota' {
    const limit = this.#settings.per_ip_reply_bytes;
    if (limit > 0 && this.#quota.spent(share) + bytes > limit) return 'quota';
    const delayMs = this.#payOffMs(share, Math.max(0, bytes - ONE_PAGE_BYTES) - CREDIT_BYTES);
    if (delayMs > MAX_DELAY_MS) return 'quota';
    this.charge(share, bytes);
    return bytes < SMALL_BYTES ? 0 : delayMs;
  }

  /** Charges for a reply that is never refused or delayed. */
  charge(share: ShareKey, bytes: number): void {
    const { per_ip_reply_bytes: limit, refresh_interval_seconds: seconds } = this.#settings;
    this.#quota.spend(share, limit, seconds * 1000, bytes);
    if (this.#relay.budget.pace < Infinity) this.#relay.circuits.shaper.addDebt(share, bytes);
  }

  /** Counts bytes against the budget. Returns false if they must not be sent, because none is left. */
  spend(bytes: number): boolean {
    const { budget } = this.#relay;
    if (bytes > budget.leftWithReserveBytes) return false;
    budget.spend(bytes);
    return true;
  }

  /** Returns why a new connection must be closed without a reply, if it must. */
  refusalAtAccept(share: ShareKey): 'budget-exhausted' | 'quota' | undefined {
    if (this.#relay.budget.leftWithReserveBytes < SMALL_BYTES) return 'budget-exhausted';
    // Refusals are replies too, so a flood of them has to be stopped sooner.
    const delayMs = this.#payOffMs(share, -FLOOD_BYTES);
    return delayMs > MAX_DELAY_MS && delayMs < Infinity ? 'quota' : undefined;
  }

  #payOffMs(share: ShareKey, moreBytes: number): number {
    const { budget, circuits } = this.#relay;
    return budget.pace === Infinity ? 0 : circuits.shaper.payOffMs(share, moreBytes);
  }
}

import type { ShareKey } from '../net/shares.js';
import type { PacketMeter } from '../net/packet-meter.js';
import type { Relay } from '../relay/relay.js';
import type { Quotas } from './quotas.js';

/**
 * While traffic is paced, replies are sent first and charged to the address as debt, which its share of
 * the pace pays off. Its replies are delayed once the debt is over this much.
 */
const CREDIT_BYTES = 64 * 1024;
/** This much of a reply adds nothing to its own delay: other peers' records can make a page this large. */
const ONE_PAGE_BYTES = 256 * 1024;
/** Queries stop being answered well below this debt, so an address that exceeds it is flooding. */
const FLOOD_BYTES = 512 * 1024;
/** Smaller replies are never delayed. */
const SMALL_BYTES = 1024;
const MAX_DELAY_MS = 2000;
/** A large reply costs at most this much with its packets' headers, and their acknowledgements. */
const WITH_HEADERS = 1.1;

/** Charges the replies that an address causes to its quota, and to its share of the paced bandwidth. */
export class Replies {
  readonly #quotas: Quotas;
  readonly #relay: Relay;

  constructor(quotas: Quotas, relay: Relay) {
    this.#quotas = quotas;
    this.#relay = relay;
  }

  /** Charges for the answer to a query, and returns how long to delay it, or else refuses it. */
  admit(share: ShareKey, bytes: number): number | 'quota' {
    const delayMs = this.#payOffMs(share, Math.max(0, bytes - ONE_PAGE_BYTES) - CREDIT_BYTES);
    if (delayMs > MAX_DELAY_MS || !this.#quotas.spendReply(share, bytes, true)) return 'quota';
    this.addDebt(share, bytes);
    return bytes < SMALL_BYTES ? 0 : delayMs;
  }

  /** Charges for a reply that is never refused or delayed. */
  charge(share: ShareKey, bytes: number): void {
    this.#quotas.spendReply(share, bytes, false);
    this.addDebt(share, bytes);
  }

  /** Charges for what a meter has counted since the last call, and returns that. */
  chargeMetered(share: ShareKey, meter: PacketMeter): number {
    const bytes = meter.takeUnpaid();
    if (bytes > 0) this.addDebt(share, bytes);
    return bytes;
  }

  addDebt(share: ShareKey, bytes: number): void {
    if (this.#relay.budget.pace < Infinity) this.#relay.circuits.shaper.addDebt(share, bytes);
  }

  /** Counts bytes against the budget. Returns false if they must not be sent, because none is left. */
  spend(bytes: number): boolean {
    const { budget } = this.#relay;
    if (bytes * WITH_HEADERS > budget.leftWithReserveBytes) return false;
    budget.spend(bytes);
    return true;
  }

  /** Returns why a new connection must be closed without a reply, if it must. */
  refusalAtAccept(share: ShareKey): 'budget-exhausted' | 'quota' | undefined {
    if (this.#relay.budget.isExhausted) return 'budget-exhausted';
    return this.isFlooding(share) ? 'quota' : undefined;
  }

  /** True if the address must get no answer at all, since even a refusal would use up the budget. */
  isFlooding(share: ShareKey): boolean {
    const delayMs = this.#payOffMs(share, -FLOOD_BYTES);
    return delayMs > MAX_DELAY_MS && delayMs < Infinity;
  }

  #payOffMs(share: ShareKey, moreBytes: number): number {
    const { budget, circuits } = this.#relay;
    return budget.pace === Infinity ? 0 : circuits.shaper.payOffMs(share, moreBytes);
  }
}

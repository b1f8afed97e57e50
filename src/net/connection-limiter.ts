import { LinkedList, type ListNode } from '../util/linked-list.js';
import { addressOf, type Address } from './address.js';
import { Shares, shareKeyOf, type ShareKey } from './shares.js';

/** Who pays for a connection: the key of its per-address limit, and the key of its share. */
export interface Payer {
  readonly address: Address;
  readonly share: ShareKey;
}

/** `ip` must be canonical. */
export function payerAt(ip: string): Payer {
  const address = addressOf(ip);
  return { address, share: shareKeyOf(address) };
}

/** One connection's entry in the table. */
export interface Slot {
  /** The limiter sets this while the slot is held. */
  held: { readonly payer: Payer; readonly node: ListNode<Slot> } | undefined;
  /** Of an address's connections, the oldest of the lowest rank is displaced first. */
  readonly rank: number;
  displace(): void;
}

/** Limits connections, in all and per address. When it is full, the address with the most loses one. */
export class ConnectionLimiter {
  readonly #byAddress = new Map<Address, number>();
  readonly #shares = new Shares(() => new LinkedList<Slot>());
  #size = 0;

  get size(): number {
    return this.#size;
  }

  get byAddress(): ReadonlyMap<Address, number> {
    return this.#byAddress;
  }

  all(): Slot[] {
    return [...this.#shares.all()].flatMap(({ items }) => [...items]);
  }

  /** A limit of 0 is no limit. */
  isBelow(address: Address, limit: number): boolean {
    return limit === 0 || (this.#byAddress.get(address) ?? 0) < limit;
  }

  /** Returns false if the table is full and no connection may be displaced for this newcomer. */
  makeRoom(newcomer: ShareKey | undefined, capacity: number): boolean {
    if (this.#size < capacity) return true;
    let victim: Slot | undefined;
    for (const slot of this.#shares.toDisplace(newcomer)?.items ?? []) {
      if (!victim || slot.rank < victim.rank) victim = slot;
      if (victim.rank === 0) break;
    }
    if (!victim) return false;
    this.release(victim);
    victim.displace();
    return true;
  }

  /** Charges a slot to `payer`, instead of to whoever paid for it before. It checks no limit. */
  charge(slot: Slot, payer: Payer): void {
    this.release(slot);
    this.#size++;
    slot.held = { payer, node: this.#shares.add(payer.share, 1).items.add(slot) };
    this.count(payer.address, 1);
  }

  release(slot: Slot): void {
    if (!slot.held) return;
    const { payer, node } = slot.held;
    slot.held = undefined;
    this.#size--;
    this.#shares.add(payer.share, -1).items.delete(node);
    this.count(payer.address, -1);
  }

  /** Changes only an address's own count, for a socket that is not in this table. */
  count(address: Address, change: number): void {
    const held = (this.#byAddress.get(address) ?? 0) + change;
    if (held > 0) this.#byAddress.set(address, held);
    else this.#byAddress.delete(address);
  }
}

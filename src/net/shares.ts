// Every shared resource is counted by address. When one runs short, the address that holds the most
// gives some up.
import { Heap, NOT_IN_HEAP, type HeapItem } from '../util/heap.js';
import type { Address } from './address.js';

/** Who holds a share: an IPv4 address, or an IPv6 /48, which is what one customer can get. */
export type ShareKey = string & { readonly brand: 'ShareKey' };

export const shareKeyOf = (address: Address): ShareKey =>
  (address.includes(':') ? `${address.split(':', 3).join(':')}::/48` : address) as ShareKey;

/** An address that holds no more than this many entries of a table never loses one. */
export const LIGHT_USE = 64;

export interface Share<Items> extends HeapItem {
  readonly key: ShareKey;
  amount: number;
  /** What the address holds, in whatever collection suits the table. */
  items: Items;
}

/** Knows how much each address holds of something, and which address holds the most. */
export class Shares<Items> {
  readonly #newItems: () => Items;
  readonly #lightUse: number;
  readonly #byKey = new Map<ShareKey, Share<Items>>();
  /** Only the shares above light use are ranked. */
  readonly #heavy = new Heap<Share<Items>>((share) => -share.amount);

  constructor(newItems: () => Items, lightUse = LIGHT_USE) {
    this.#newItems = newItems;
    this.#lightUse = lightUse;
  }

  get heavyCount(): number {
    return this.#heavy.size;
  }

  /** The largest share, if any is above light use. */
  get largest(): Share<Items> | undefined {
    return this.#heavy.top;
  }

  all(): Iterable<Share<Items>> {
    return this.#byKey.values();
  }

  heavy(): Share<Items>[] {
    return this.#heavy.all();
  }

  get(key: ShareKey): Share<Items> | undefined {
    return this.#byKey.get(key);
  }

  /** Changes the amount that an address holds. A share that falls to 0 is forgotten. */
  add(key: ShareKey, change: number): Share<Items> {
    let share = this.#byKey.get(key);
    if (!share) {
      share = { key, amount: 0, items: this.#newItems(), heapIndex: NOT_IN_HEAP };
      this.#byKey.set(key, share);
    }
    this.set(share, share.amount + change);
    return share;
  }

  set(share: Share<Items>, amount: number): void {
    share.amount = amount;
    if (amount > this.#lightUse && amount !== 0) this.#heavy.update(share);
    else this.#heavy.delete(share);
    if (amount === 0) this.#byKey.delete(share.key);
  }

  /**
   * Returns the share that must give up an entry, when a newcomer finds the table full. There is none
   * unless the largest is above light use, and larger than the newcomer's would be.
   */
  toDisplace(newcomer?: ShareKey): Share<Items> | undefined {
    const { largest } = this;
    const wouldHold = 1 + (newcomer === undefined ? 0 : (this.get(newcomer)?.amount ?? 0));
    return largest && largest.amount > wouldHold ? largest : undefined;
  }
}

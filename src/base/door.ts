import type { Address } from './address.js';
import { inRanges } from './ranges.js';
import type { Refusal } from './reasons.js';

interface DenyList {
  readonly denied_addresses: readonly string[];
}

/** Who may connect, and how many places each address has. */
export class Door {
  readonly #limits: DenyList;
  readonly #mostPlaces: () => number;
  readonly #places = new Map<Address, number>();

  /** `mostPlaces` may give 0, for no limit. */
  constructor(limits: DenyList, mostPlaces: () => number) {
    this.#mostPlaces = mostPlaces;
    this.#limits = limits;
  }

  get addresses(): number {
    return this.#places.size;
  }

  /** Takes a place, to be given back with `leave`, or says why not. */
  enter(ip: string, address: Address): Refusal | undefined {
    if (inRanges(this.#limits.denied_addresses, ip)) return 'denied';
    const places = this.#places.get(address) ?? 0;
    if (places >= (this.#mostPlaces() || Infinity)) return 'connection-limit';
    this.#places.set(address, places + 1);
    return undefined;
  }

  leave(address: Address): void {
    const places = (this.#places.get(address) ?? 0) - 1;
    if (places > 0) this.#places.set(address, places);
    else this.#places.delete(address);
  }
}

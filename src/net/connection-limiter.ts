import type { Address } from './address.js';

/** Counts the connection slots that each address holds. */
export class ConnectionLimiter {
  readonly #slots = new Map<Address, number>();

  get addresses(): number {
    return this.#slots.size;
  }

  /** Takes a slot, unless the address already holds `limit` of them. A limit of 0 is no limit. */
  acquire(address: Address, limit: number): boolean {
    const held = this.#slots.get(address) ?? 0;
    if (limit > 0 && held >= limit) return false;
    this.#slots.set(address, held + 1);
    return true;
  }

  release(address: Address): void {
    const held = (this.#slots.get(address) ?? 0) - 1;
    if (held > 0) this.#slots.set(address, held);
    else this.#slots.delete(address);
  }
}

import type { Address } from '../base/address.js';
import { inRanges } from '../base/ranges.js';
import type { Refusal } from '../base/reasons.js';
import type { ServerLimits } from './ports.js';

/** Who may connect, and how many places each address has. */
export class Door {
  readonly #limits: ServerLimits;
  readonly #places = new Map<Address, number>();

  constructor(limits: ServerLimits) {
    this.#limits = limits;
  }

  get addresses(): number {
    return this.#places.size;
  }

  /** Takes a place, to be given back with `leave`, or says why not. */
  enter(ip: string, address: Address): Refusal | undefined {
    if (inRanges(this.#limits.denied_addresses, ip)) return 'denied';
    const places = this.#places.get(address) ?? 0;
    if (places >= (this.#limits.max_connections_per_ip || Infinity)) return 'connection-limit';
    this.#places.set(address, places + 1);
    return undefined;
  }

  leave(address: Address): void {
    const places = (this.#places.get(address) ?? 0) - 1;
    if (places > 0) this.#places.set(address, places);
    else this.#places.delete(address);
  }
}

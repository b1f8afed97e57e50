import { familyOf } from '../net/address.js';
import { firstIpOf, inRanges, overlapping } from '../net/ranges.js';
import type { Party } from '../relay/interfaces.js';
import type { CoreSettings } from './settings.js';

/** Decides which IP addresses are served. */
export class Access {
  /** Ranges that a service denies, besides `denied_addresses`. Replace the array to change it. */
  banned: readonly string[] = [];
  readonly #settings: CoreSettings;

  constructor(settings: CoreSettings) {
    this.#settings = settings;
  }

  isDenied(ip: string): boolean {
    return inRanges(this.#settings.denied_addresses, ip) || inRanges(this.banned, ip);
  }

  /** True if there is a list of allowed addresses, and it lacks this one. */
  isUnlisted(ip: string): boolean {
    const allowed = this.#settings.allowed_addresses;
    return allowed.length > 0 && !inRanges(allowed, ip);
  }

  allows(ip: string): boolean {
    return !this.isDenied(ip) && !this.isUnlisted(ip);
  }

  /** Like `!allows`, but also for a peer of another daemon, known only by its IPv4 address or IPv6 /64. */
  excludes({ ip, address }: Party): boolean {
    if (ip !== undefined) return !this.allows(ip);
    if (familyOf(address) !== 0) return !this.allows(address);
    const { allowed_addresses: allowed } = this.#settings;
    const isListed = (range: string): boolean => overlapping(range)(address);
    const mayBeAllowed = !this.isUnlisted(firstIpOf(address)) || allowed.some(isListed);
    return this.isDenied(firstIpOf(address)) || !mayBeAllowed;
  }
}

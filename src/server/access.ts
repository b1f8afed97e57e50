import { familyOf } from '../net/address.js';
import { RangeSet, firstIpOf, inRanges, rangeSetOf } from '../net/ranges.js';
import type { Party } from '../relay/interfaces.js';
import type { CoreSettings } from './settings.js';

/** Decides which IP addresses are served. */
export class Access {
  /** Ranges that a service denies, besides `denied_addresses`. */
  readonly banned = new RangeSet();
  readonly #settings: CoreSettings;

  constructor(settings: CoreSettings) {
    this.#settings = settings;
  }

  isDenied(ip: string): boolean {
    return inRanges(this.#settings.denied_addresses, ip) || this.banned.includes(ip);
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
    const mayBeAllowed = allowed.length === 0 || rangeSetOf(allowed).overlaps(address);
    return this.isDenied(firstIpOf(address)) || !mayBeAllowed;
  }
}

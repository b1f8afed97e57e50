import { isIP } from 'node:net';
import { canonicalIp } from '../net/address.js';
import { parseEndpoint } from '../net/endpoint.js';
import type { NatPair } from '../wire/reasons.js';
import type { PeerRecord } from '../wire/records.js';

export type Nat = 'easy' | 'hard' | 'unknown';

/** Guesses that a NAT is hard if the peer's first direct candidate is not its source address. */
export function natOf({ candidates }: PeerRecord, ip: string): Nat {
  const direct = candidates.find(({ kind }) => kind !== 'relay');
  if (!direct) return 'unknown';
  if (!ip.includes(':') && !direct.address.includes('[')) {
    return direct.address.startsWith(`${ip}:`) ? 'easy' : 'hard';
  }
  const host = parseEndpoint(direct.address)?.host ?? '';
  return isIP(host) && canonicalIp(host) === ip ? 'easy' : 'hard';
}

export function natPairOf(a: Nat = 'unknown', b: Nat = 'unknown'): NatPair {
  if (a === 'unknown' || b === 'unknown') return 'unknown';
  if (a !== b) return 'easy_hard';
  return a === 'easy' ? 'easy_easy' : 'hard_hard';
}

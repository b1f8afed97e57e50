import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { canonicalIp } from './address.js';

const bitsOf = (ip: string): bigint =>
  ipaddr
    .parse(ip)
    .toByteArray()
    .reduce((bits, byte) => (bits << 8n) | BigInt(byte), 0n);

interface Range {
  readonly family: number;
  readonly hostBits: bigint;
  readonly network: bigint;
}

/** Reads an address, or a CIDR range. */
export function parseRange(text: string): Range | undefined {
  const [, written = '', prefix] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  if (!isIP(written)) return undefined;
  const hostBits = prefix === undefined ? 0 : (isIP(written) === 4 ? 32 : 128) - Number(prefix);
  const ip = canonicalIp(written);
  const family = isIP(ip);
  if (hostBits < 0 || (family === 4 && hostBits > 32)) return undefined;
  return { family, hostBits: BigInt(hostBits), network: bitsOf(ip) >> BigInt(hostBits) };
}

/** The networks of a list, by address family and then by number of host bits. */
type Index = Record<number, Map<bigint, Set<bigint>> | undefined>;

/** Keyed by the array itself, so a reloaded setting is indexed again on its first use. */
const indexes = new WeakMap<readonly string[], Index>();

function indexOf(ranges: readonly string[]): Index {
  const index: Index = {};
  for (const { family, hostBits, network } of ranges.flatMap((text) => parseRange(text) ?? [])) {
    const bySize = (index[family] ??= new Map<bigint, Set<bigint>>());
    bySize.set(hostBits, (bySize.get(hostBits) ?? new Set<bigint>()).add(network));
  }
  indexes.set(ranges, index);
  return index;
}

/** Costs one look-up per distinct prefix length, however long the list. `ip` must be canonical. */
export function inRanges(ranges: readonly string[], ip: string): boolean {
  if (ranges.length === 0) return false;
  const bits = bitsOf(ip);
  const index = indexes.get(ranges) ?? indexOf(ranges);
  for (const [hostBits, networks] of index[isIP(ip)] ?? []) {
    if (networks.has(bits >> hostBits)) return true;
  }
  return false;
}

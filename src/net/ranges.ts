import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { addressOf, canonicalIp, type Address } from './address.js';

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

/** Gives each valid range one spelling: its first address, and its prefix unless that covers just one. */
export function canonicalRange(text: string): string | undefined {
  const range = parseRange(text);
  if (!range) return undefined;
  const bits = range.family === 4 ? 32 : 128;
  const hex = (range.network << range.hostBits).toString(16).padStart(bits / 4, '0');
  const first = ipaddr.fromByteArray([...Buffer.from(hex, 'hex')]).toString();
  return range.hostBits === 0n ? first : `${first}/${bits - Number(range.hostBits)}`;
}

/** `range` must be canonical. */
export const firstIpOf = (range: string): string => range.replace(/\/.*/, '');

/** Returns a test for whether an address, which for IPv6 is a whole /64, has any IP in `range`. */
export function overlapping(range: string): (address: Address) => boolean {
  const [ranges, containing] = [[range], addressOf(firstIpOf(range))];
  return (address) =>
    address === containing || (range.includes('/') && inRanges(ranges, firstIpOf(address)));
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

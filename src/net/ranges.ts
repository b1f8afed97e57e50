import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { canonicalIp, type Address } from './address.js';

/** `ip` must be valid, and if it is IPv6, all in hex. This is several times as fast as ipaddr's parser. */
function bitsOf(ip: string): bigint {
  if (!ip.includes(':'))
    return BigInt(ip.split('.').reduce((bits, byte) => bits * 256 + Number(byte), 0));
  const [head = '', tail = ''] = ip.split('::').map(
    (half) =>
      half &&
      half
        .split(':')
        .map((group) => group.padStart(4, '0'))
        .join(''),
  );
  return BigInt(`0x${head.padEnd(32 - tail.length, '0')}${tail}`);
}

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
  // Only a zone or an embedded IPv4 address needs the slow parser.
  const ip = /[.%]|ffff:/i.test(written) ? canonicalIp(written) : written;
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

/** The host bits of an IPv6 `Address`. */
const SUBNET_BITS = 64n;

/** A look-up costs one step per distinct prefix length, however many ranges there are. */
export class RangeSet {
  /** The networks, by address family and then by number of host bits. */
  readonly #networks: Record<number, Map<bigint, Set<bigint>> | undefined> = {};
  /** How many IPv6 ranges lie inside each /64. */
  readonly #insideSubnet = new Map<bigint, number>();

  constructor(ranges: Iterable<string> = []) {
    for (const range of ranges) this.add(range);
  }

  add(text: string): void {
    const range = parseRange(text);
    if (!range) return;
    const bySize = (this.#networks[range.family] ??= new Map<bigint, Set<bigint>>());
    const networks = bySize.get(range.hostBits) ?? new Set<bigint>();
    if (!networks.has(range.network)) this.#countInSubnet(range, 1);
    bySize.set(range.hostBits, networks.add(range.network));
  }

  delete(text: string): void {
    const range = parseRange(text);
    const bySize = range && this.#networks[range.family];
    const networks = range && bySize?.get(range.hostBits);
    if (!range || !networks?.delete(range.network)) return;
    this.#countInSubnet(range, -1);
    if (networks.size === 0) bySize?.delete(range.hostBits);
  }

  /** `ip` must be canonical. */
  includes(ip: string): boolean {
    const bySize = this.#networks[ip.includes(':') ? 6 : 4];
    if (!bySize?.size) return false;
    const bits = bitsOf(ip);
    for (const [hostBits, networks] of bySize) if (networks.has(bits >> hostBits)) return true;
    return false;
  }

  /** True if an address, which for IPv6 is a whole /64, has any IP in these ranges. */
  overlaps(address: Address): boolean {
    const ip = firstIpOf(address);
    if (this.includes(ip)) return true;
    const mayBeInside = ip !== address && this.#insideSubnet.size > 0;
    return mayBeInside && this.#insideSubnet.has(bitsOf(ip) >> SUBNET_BITS);
  }

  #countInSubnet({ family, hostBits, network }: Range, change: 1 | -1): void {
    if (family !== 6 || hostBits >= SUBNET_BITS) return;
    const subnet = network >> (SUBNET_BITS - hostBits);
    const count = (this.#insideSubnet.get(subnet) ?? 0) + change;
    if (count > 0) this.#insideSubnet.set(subnet, count);
    else this.#insideSubnet.delete(subnet);
  }
}

/** Keyed by the array itself, so a reloaded setting is indexed again on its first use. */
const sets = new WeakMap<readonly string[], RangeSet>();

export function rangeSetOf(ranges: readonly string[]): RangeSet {
  const set = sets.get(ranges) ?? new RangeSet(ranges);
  if (!sets.has(ranges)) sets.set(ranges, set);
  return set;
}

/** `ip` must be canonical. */
export const inRanges = (ranges: readonly string[], ip: string): boolean =>
  ranges.length > 0 && rangeSetOf(ranges).includes(ip);

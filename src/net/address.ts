import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

/** The key of every per-address limit: an IPv4 address, or an IPv6 /64. */
export type Address = string & { readonly brand: 'Address' };

/** Returns 4 or 6, or 0 for what is no IP address. */
export const familyOf: (host: string) => number = isIP;

/** Gives each IP address one spelling. An IPv4-mapped address becomes its IPv4 address. */
export function canonicalIp(ip: string): string {
  if (!ip.includes(':')) return ip;
  return ipaddr.process(ip.replace(/%.*/, '')).toString();
}

/** `ip` must be canonical. */
export function addressOf(ip: string): Address {
  if (!ip.includes(':')) return ip as Address;
  const prefix = ipaddr.IPv6.parse(ip).parts.slice(0, 4);
  return `${prefix.map((part) => part.toString(16)).join(':')}::/64` as Address;
}

export function isWildcard(host: string): boolean {
  return isIP(host) !== 0 && ['0.0.0.0', '::'].includes(canonicalIp(host));
}

/** The documentation ranges count as public, because test networks use them as public addresses. */
const DOCUMENTATION = /^(192\.0\.2\.|198\.51\.100\.|203\.0\.113\.|2001:db8:)/;

export function isPublicIp(ip: string): boolean {
  const canonical = canonicalIp(ip);
  return ipaddr.parse(canonical).range() === 'unicast' || DOCUMENTATION.test(canonical);
}

/** True for an address or a name that always means this machine. */
export function isLoopback(host: string): boolean {
  if (isIP(host) === 0) return /(^|\.)localhost\.?$/i.test(host);
  return ipaddr.parse(canonicalIp(host)).range() === 'loopback';
}

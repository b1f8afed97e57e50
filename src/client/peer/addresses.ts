// Which addresses a peer offers, and which of another's it is willing to dial.
import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import ipaddr from 'ipaddr.js';
import { formatEndpoint, parseEndpoint } from '../../net/endpoint.js';
import type { Candidate } from '../../wire/records.js';

const MAX_OFFERED = 8;
const DIALLED_RANGES = ['unicast', 'private', 'carrierGradeNat', 'uniqueLocal', 'reserved'];

/** The kind of network that a route's address is on, such as `unicast` or `private`. A name has none. */
export function rangeOf(route: string): string | undefined {
  const host = parseEndpoint(route)?.host ?? '';
  if (host === 'localhost') return 'loopback';
  return isIP(host) && ipaddr.isValid(host) ? ipaddr.process(host).range() : undefined;
}

/** Loopback can lead to the other peer only if the relay is on this machine too. */
export function mayDial(address: string, relay: string): boolean {
  const range = rangeOf(address) ?? '';
  return DIALLED_RANGES.includes(range) || (range === 'loopback' && rangeOf(relay) === range);
}

export function ownAddresses(port: number, relay: string, localAddress?: string): string[] {
  const hosts = localAddress
    ? [localAddress]
    : Object.values(networkInterfaces()).flatMap((list = []) => list.map(({ address }) => address));
  const routes = hosts.map((host) => formatEndpoint({ host, port }));
  return routes.filter((route) => mayDial(route, relay)).slice(0, MAX_OFFERED);
}

/** A peer may name a relay on a private network only to one that uses such a relay itself. */
export function mayFollow(route: string, ownRelays: readonly string[]): boolean {
  const range = rangeOf(route);
  if (!parseEndpoint(route)) return false;
  return !range || range === 'unicast' || ownRelays.some((relay) => rangeOf(relay) === range);
}

export const bestDirectAddress = (candidates: readonly Candidate[] = []): string | undefined =>
  candidates.filter(({ kind }) => kind !== 'relay').toSorted((a, b) => b.priority - a.priority)[0]
    ?.address;

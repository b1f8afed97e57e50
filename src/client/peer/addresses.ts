// Which addresses a peer offers, and which of another's it is willing to dial.
import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import ipaddr from 'ipaddr.js';
import { formatEndpoint, parseEndpoint, requireEndpoint } from '../../net/endpoint.js';
import { addressesOf } from '../../net/lookup.js';
import type { Candidate } from '../../wire/records.js';

const MAX_OFFERED = 8;
const LOOKUP_MS = 5000;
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

/**
 * Resolves a relay that another peer has named. It may be on a private network only if one of this
 * peer's own is, or that peer could steer this one into its LAN.
 */
export async function resolveNamedRelay(
  route: string,
  ownRelays: readonly string[],
): Promise<string> {
  const [routes, own] = await Promise.all([resolved(route), Promise.all(ownRelays.map(resolved))]);
  const allowed = ['unicast', ...own.flat().map(rangeOf)];
  // IPv4 comes first, since only one address is tried.
  const [found] = routes
    .filter((each) => allowed.includes(rangeOf(each)))
    .sort((a, b) => Number(a.startsWith('[')) - Number(b.startsWith('[')));
  if (!found) throw new Error(`the relay ${route} is not on a public network`);
  return found;
}

async function resolved(route: string): Promise<string[]> {
  const { host, port } = requireEndpoint(route);
  const addresses = await Promise.race([
    addressesOf(host).catch(() => []),
    sleep(LOOKUP_MS, [], { ref: false }),
  ]);
  return addresses.map((address) => formatEndpoint({ host: address, port }));
}

export const bestDirectAddress = (candidates: readonly Candidate[] = []): string | undefined =>
  candidates.filter(({ kind }) => kind !== 'relay').toSorted((a, b) => b.priority - a.priority)[0]
    ?.address;

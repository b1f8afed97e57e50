import ipaddr from 'ipaddr.js';
import { formatEndpoint, parseEndpoint } from '../../net/endpoint.js';
import { addressesOf } from '../../net/lookup.js';
import type { Reservation } from '../relay/reserve.js';

function isPublic(route: string): boolean {
  const ip = parseEndpoint(route)?.host ?? '';
  return ipaddr.isValid(ip) && ipaddr.process(ip).range() === 'unicast';
}

/**
 * Says where a friend on another network reaches the relay. That is its advertised route, as `ip:port`.
 * A relay behind NAT that advertises nothing gives a private route, and then the dialled address is better.
 */
export async function publicRouteOf({ route, address }: Reservation): Promise<string> {
  const endpoint = parseEndpoint(route);
  if (!endpoint) return address;
  const hosts = await addressesOf(endpoint.host).catch(() => []);
  const routes = hosts.map((host) => formatEndpoint({ host, port: endpoint.port }));
  const dialledFirst = routes.includes(address) ? [address] : [...routes, address];
  // The name is kept as a last resort, since it may resolve to a public address for the friend.
  return dialledFirst.find(isPublic) ?? route;
}

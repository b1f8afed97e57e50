// What a tunnel shares. A service is known by its port and protocol, never by its place in a list.
import { canonicalIp, familyOf } from '../net/address.js';
import { formatEndpoint, parseEndpoint } from '../net/endpoint.js';
import { StartError } from '../util/errors.js';

export const MAX_PORTS = 64;
/** As a service's host, and as a place to listen, it means both 127.0.0.1 and ::1. */
export const LOCALHOST = 'localhost';
export const LOOPBACK_IPS = ['127.0.0.1', '::1'] as const;

const UDP_BIT = 0x10000;
const SERVICE = /^(?:(.+):|:)?(\d{1,5})(?:-(\d{1,5}))?(?:\/(tcp|udp))?$/i;

/** A port and its protocol as one number, which is how frames carry them. */
export type Port = number & { readonly brand: 'Port' };

export const portOf = (number: number, isUdp: boolean) => (number + (isUdp ? UDP_BIT : 0)) as Port;
export const numberOf = (port: Port): number => port % UDP_BIT;
export const isUdp = (port: Port): boolean => port >= UDP_BIT;
export const isPort = (value: number): value is Port => value < 2 * UDP_BIT && value % UDP_BIT > 0;
export const suffixOf = (port: Port): string => (isUdp(port) ? '/udp' : '');
export const formatPort = (port: Port): string => `${numberOf(port)}${suffixOf(port)}`;

export interface Service {
  readonly host: string;
  readonly port: Port;
}

export const formatService = ({ host, port }: Service): string =>
  formatEndpoint({ host, port: numberOf(port) }) + suffixOf(port);

/** Gives one spelling to all that a key file takes for the same service. */
export function canonicalService({ host, port }: Service): string {
  const isLoopback = LOOPBACK_IPS.some((ip) => ip === host);
  return formatService({ host: isLoopback ? LOCALHOST : host, port });
}

/** Reads `[host:]port[-port][/udp]`, and returns a service for each port. */
export function parseService(text: string): Service[] | undefined {
  const [, written = LOCALHOST, from, to = from, protocol = ''] =
    SERVICE.exec(text.trim().replace(/^tcp:\/\//i, '')) ?? [];
  const name = /\/|^(udp|tcp)$/i.test(written) ? undefined : parseEndpoint(`${written}:1`)?.host;
  const [first, last] = [Number(from), Number(to)];
  if (name === undefined || !(first >= 1 && first <= last && last <= 0xffff)) return undefined;
  const host = familyOf(name) === 0 || name.includes('%') ? name.toLowerCase() : canonicalIp(name);
  const isDatagram = protocol.toLowerCase() === 'udp';
  return Array.from({ length: last - first + 1 }, (_, i) => ({
    host,
    port: portOf(first + i, isDatagram),
  }));
}

/** Each text may also be a list with commas. */
export function parseServices(texts: readonly string[]): Service[] {
  const services: Service[] = [];
  for (const text of texts.flatMap((list) => list.split(',')).filter((each) => each.trim())) {
    const more = parseService(text);
    if (!more)
      throw new StartError(
        `${text} is not a port: write [host:]port[-port][/udp], as in 25565 or 24454/udp`,
      );
    if (services.length + more.length > MAX_PORTS)
      throw new StartError(`a share has ${MAX_PORTS} ports at most`);
    const twice = more.find(({ port }) => services.some((other) => other.port === port));
    if (twice)
      throw new StartError(
        `port ${formatPort(twice.port)} is given twice, and guests know a service only by its port`,
      );
    services.push(...more);
  }
  return services;
}

// The host's first frames: which ports it shares, and enough to tell whether a guest would listen where it dials.
import { createHmac } from 'node:crypto';
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname, networkInterfaces } from 'node:os';
import { canonicalIp, isLoopback, isWildcard } from '../net/address.js';
import { TYPE, encodeHeader } from './frames.js';
import { MAX_PORTS, isPort, isUdp, type Port } from './services.js';

/** For each port: two addresses, and the wildcard. */
const MAX_PLACES = 3 * MAX_PORTS;

export interface Offer {
  readonly ports: readonly Port[];
  /** A digest of each place on the host's own machine that it dials. */
  readonly places: ReadonlySet<string>;
  /** False for a host of release 1.0.0, which refuses a guest in the same way whether it is full or the invite is wrong. */
  readonly listsServices: boolean;
}

/** A sandbox may hide any of these facts, and a tunnel must work without them. */
function unlessHidden<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const ownInterfaces = () =>
  Object.values(unlessHidden(networkInterfaces) ?? {}).flatMap((list) => list ?? []);

/** Two processes get the same text if they share their loopback addresses. It is read while descriptors are plenty. */
const MACHINE = [
  unlessHidden(() => readFileSync('/proc/sys/kernel/random/boot_id', 'latin1')) ??
    [hostname(), ...ownInterfaces().map(({ mac }) => mac)].join(),
  unlessHidden(() => readlinkSync('/proc/self/ns/net')),
].join('');

/** Only a guest on the same machine can make this again, so any other learns nothing from it. */
function placeOf(secret: Buffer, ip: string, port: Port): Buffer {
  const place = [MACHINE, isWildcard(ip) ? '*' : canonicalIp(ip), port].join();
  return createHmac('sha256', secret).update(place).digest().subarray(0, 7);
}

/** True if the host dials this very address and port, so that to listen there would make a loop. */
export const isDialledByHost = (
  { places }: Offer,
  secret: Buffer,
  ip: string,
  port: Port,
): boolean => places.has(placeOf(secret, ip, port).toString('hex'));

/** `services` gives the IP addresses at which each port is dialled. */
export function encodeOffer(
  secret: Buffer,
  services: ReadonlyMap<Port, readonly string[]>,
): Buffer {
  const ports = [...services.keys()];
  const isOwn = (ip: string): boolean =>
    isLoopback(ip) || ownInterfaces().some(({ address }) => address === ip);
  const places = [...services].flatMap(([port, ips]) => {
    const own = ips.filter(isOwn).slice(0, 2);
    return (own.length > 0 ? [...own, '::'] : []).map((ip) => placeOf(secret, ip, port));
  });
  return Buffer.concat([
    ...ports.map((port) => encodeHeader(TYPE.service, 0, port)),
    ...places.flatMap((place) => [Buffer.of(TYPE.place), place]),
    encodeHeader(TYPE.firstPort, 0, ports.find((port) => !isUdp(port)) ?? ports[0]),
  ]);
}

/** Gathers an offer from its frames. Whatever is invalid, repeated or over a limit is left out. */
export class OfferReader {
  readonly #ports = new Set<Port>();
  readonly #places = new Set<string>();

  /** Returns the offer at its last frame. */
  read(type: number, id: number, value: number): Offer | undefined {
    if (type === TYPE.service && isPort(value) && this.#ports.size < MAX_PORTS)
      this.#ports.add(value);
    if (type === TYPE.place && this.#places.size < MAX_PLACES)
      this.#places.add(encodeHeader(type, id, value).toString('hex', 1));
    if (type !== TYPE.firstPort || !isPort(value)) return undefined;
    const listsServices = this.#ports.size > 0;
    return {
      ports: listsServices ? [...this.#ports] : [value],
      places: new Set(this.#places),
      listsServices,
    };
  }
}

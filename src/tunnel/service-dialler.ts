// Connects to a share's services for its guests, and to nothing else.
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { familyOf, isWildcard } from '../net/address.js';
import { addressesOf } from '../net/lookup.js';
import { dial } from '../net/transport/dial.js';
import { within, type Clock } from '../util/clock.js';
import { messageOf } from '../util/errors.js';
import type { DatagramSocket } from './datagram-flow.js';
import type { Observer } from './events.js';
import { LOCAL_SOCKET_OPTIONS } from './local-socket.js';
import {
  LOCALHOST,
  LOOPBACK_IPS,
  formatService,
  isUdp,
  numberOf,
  type Port,
  type Service,
} from './services.js';
import { bindUdp, sendDatagram } from './udp.js';

const DIAL_MS = 10_000;
const LOOKUP_MS = 2000;
/** Only these lead on to ::1. There all guests look alike, so a banned one could gain by causing any other failure. */
const NOT_ON_IPV4 = ['ECONNREFUSED', 'EADDRNOTAVAIL', 'EAFNOSUPPORT', 'ENETUNREACH'];

const codeOf = (error: unknown) => (error as NodeJS.ErrnoException).code;

/** A dial of the wildcard reaches loopback. */
const reachedAt = (host: string): string =>
  isWildcard(host) ? LOOPBACK_IPS[familyOf(host) === 4 ? 0 : 1] : host;

/** Runs `open` from the guest's own address if `ip` can see that, and the system has it. */
async function asGuest<T>(
  address: string,
  ip: string,
  open: (from?: string) => Promise<T>,
): Promise<T> {
  if (familyOf(ip) !== 4 || !ip.startsWith('127.')) return open();
  return open(address).catch((error: unknown) => {
    if (codeOf(error) !== 'EADDRNOTAVAIL') throw error;
    return open();
  });
}

export class ServiceDialler {
  readonly #services: ReadonlyMap<Port, Service>;
  readonly #observer: Observer;

  constructor(services: readonly Service[], observer: Observer) {
    this.#services = new Map(services.map((service) => [service.port, service]));
    this.#observer = observer;
  }

  /** A guest of release 1.0.0 asks for 0, which means the first TCP service. */
  portFor(value: number): Port | undefined {
    return [...this.#services.keys()].find((port) => (value === 0 ? !isUdp(port) : port === value));
  }

  /** The IP addresses at which each service is dialled, as far as they can be found. */
  async addresses(clock: Clock): Promise<Map<Port, readonly string[]>> {
    const found = [...this.#services.values()].map(
      async (service) =>
        [
          service.port,
          (await within(clock, LOOKUP_MS, ipsOf(service)).catch(() => [])) ?? [],
        ] as const,
    );
    return new Map(await Promise.all(found));
  }

  dial(port: Port, guestAddress: string): Promise<Socket> {
    const dialAt = (host: string): Promise<Socket> =>
      asGuest(guestAddress, host, (localAddress) =>
        dial(
          { host, port: numberOf(port) },
          { ...LOCAL_SOCKET_OPTIONS, localAddress, timeoutMs: DIAL_MS },
        ),
      );
    return this.#reach(port, ({ host }) => {
      if (host !== LOCALHOST) return dialAt(reachedAt(host));
      return dialAt(LOOPBACK_IPS[0]).catch((error: unknown) => {
        if (!NOT_ON_IPV4.includes(codeOf(error) ?? '')) throw error;
        return dialAt(LOOPBACK_IPS[1]).catch(() => Promise.reject(error as Error));
      });
    });
  }

  /** The socket is connected, so it hears only the service. */
  dialUdp(
    port: Port,
    guestAddress: string,
    read: (datagram: Buffer) => void,
  ): Promise<DatagramSocket> {
    return this.#reach(port, async (service) => {
      const ips = await ipsOf(service);
      const ip = ips.find((each) => familyOf(each) === 4) ?? ips[0] ?? '';
      const wildcard = familyOf(ip) === 6 ? '::' : '0.0.0.0';
      const socket = await asGuest(guestAddress, ip, (host = wildcard) =>
        bindUdp({ host, port: 0 }),
      );
      const connected = once(socket, 'connect');
      socket.connect(numberOf(port), ip);
      await connected.catch((error: unknown) => {
        socket.close();
        throw error;
      });
      socket.on('message', read).on('error', (error) => this.#report(service, error));
      return { send: (datagram) => sendDatagram(socket, datagram), close: () => socket.close() };
    });
  }

  async #reach<T>(port: Port, open: (service: Service) => Promise<T>): Promise<T> {
    const service = this.#services.get(port);
    if (!service) throw new RangeError('that port is not shared');
    return open(service).catch((error: unknown) => {
      this.#report(service, error);
      throw error;
    });
  }

  #report(service: Service, error: unknown): void {
    const cause =
      codeOf(error) === 'ECONNREFUSED' ? 'nothing listens there (ECONNREFUSED)' : messageOf(error);
    this.#observer.notice(`cannot reach the service at ${formatService(service)}: ${cause}`);
  }
}

async function ipsOf({ host, port }: Service): Promise<readonly string[]> {
  if (host === LOCALHOST) return isUdp(port) ? LOOPBACK_IPS.slice(0, 1) : LOOPBACK_IPS;
  return addressesOf(reachedAt(host));
}

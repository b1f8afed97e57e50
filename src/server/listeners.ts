import { createServer, isIPv4, type Server, type Socket } from 'node:net';
import { canonicalIp } from '../net/address.js';
import type { Endpoint } from '../net/endpoint.js';
import { listen } from '../net/listen.js';
import { CIRCUIT_SOCKET } from '../net/sockets.js';

/** Listens on each address of `bind_addr`. */
export class Listeners {
  /** The addresses as they were bound, in the order of the setting. */
  readonly addresses: Endpoint[] = [];
  readonly #servers: Server[] = [];

  async open(
    wanted: readonly Endpoint[],
    accept: (socket: Socket) => void,
    failed: (error: Error) => void,
  ): Promise<void> {
    for (const endpoint of wanted) {
      // [::] takes IPv4 as well, unless another entry needs that port for it.
      const isPortShared = wanted.some(({ host, port }) => isIPv4(host) && port === endpoint.port);
      const ipv6Only = isPortShared && canonicalIp(endpoint.host) === '::';
      const server = createServer(CIRCUIT_SOCKET, accept);
      this.addresses.push(await listen(server, { ...endpoint, ipv6Only }, 'bind_addr'));
      this.#servers.push(server.on('error', failed));
    }
  }

  close(): void {
    for (const server of this.#servers.splice(0)) server.close();
  }
}

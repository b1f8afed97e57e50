import { canonicalIp, familyOf } from '../net/address.js';
import type { Endpoint } from '../net/endpoint.js';
import type { ListenOptions, Listener, Transport } from '../net/transport/conn.js';
import { blameSetting } from '../net/transport/listen.js';

/** Listens on each address of `bind_addr`. */
export class Listeners {
  /** The addresses as they were bound, in the order of the setting. */
  readonly addresses: Endpoint[] = [];
  readonly #open: Listener[] = [];

  async open(
    transport: Transport,
    wanted: readonly Endpoint[],
    handlers: Pick<ListenOptions, 'accept' | 'failed'>,
  ): Promise<void> {
    for (const endpoint of wanted) {
      // [::] takes IPv4 as well, unless another entry needs that port for it.
      const isPortShared = wanted.some(
        ({ host, port }) => familyOf(host) === 4 && port === endpoint.port,
      );
      const ipv6Only = isPortShared && canonicalIp(endpoint.host) === '::';
      const listener = await transport
        .listen({ ...endpoint, ...handlers, ipv6Only, unbuffered: true })
        .catch(blameSetting(endpoint, 'bind_addr'));
      this.addresses.push(listener.address);
      this.#open.push(listener);
    }
  }

  close(): void {
    for (const listener of this.#open.splice(0)) listener.close();
  }
}

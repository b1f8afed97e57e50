import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { formatEndpoint, type Endpoint } from './endpoint.js';
import { StartError, messageOf } from '../util/errors.js';

/** Resolves to the bound address. If binding fails, the error names the setting `key`. */
export async function listen(
  server: Server,
  wanted: Endpoint & { readonly ipv6Only?: boolean },
  key: string,
): Promise<Endpoint> {
  try {
    // The kernel lowers the backlog to its own ceiling; Node's 511 overflows after a restart.
    await once(server.listen({ ...wanted, backlog: 4096 }), 'listening');
  } catch (error) {
    throw new StartError(`cannot listen on ${formatEndpoint(wanted)}: ${messageOf(error)}`, key);
  }
  const { address, port } = server.address() as AddressInfo;
  return { host: address, port };
}

import { once } from 'node:events';
import type { AddressInfo, ListenOptions, Server } from 'node:net';
import { StartError, messageOf } from '../../util/errors.js';
import { formatEndpoint, type Endpoint } from '../endpoint.js';

/** Resolves to the bound address. */
export async function bind(server: Server, wanted: ListenOptions): Promise<Endpoint> {
  // The kernel lowers the backlog to its own ceiling; Node's 511 overflows after a restart.
  await once(server.listen({ ...wanted, backlog: 4096 }), 'listening');
  const { address, port } = server.address() as AddressInfo;
  return { host: address, port };
}

/** Returns a handler that rethrows a failure to bind, as one that names the setting `key`. */
export const blameSetting =
  (wanted: Endpoint, key: string) =>
  (error: unknown): never => {
    throw new StartError(`cannot listen on ${formatEndpoint(wanted)}: ${messageOf(error)}`, key);
  };

export const listen = (server: Server, wanted: Endpoint, key: string): Promise<Endpoint> =>
  bind(server, wanted).catch(blameSetting(wanted, key));

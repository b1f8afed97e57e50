import { isIPv6 } from 'node:net';
import { reachableAddress } from '../../net/dial.js';
import { formatEndpoint, parseEndpoint, requireEndpoint } from '../../net/endpoint.js';
import { Identity } from '../../wire/identity.js';
import { ProtocolError } from '../errors.js';
import type { PeerContext } from './context.js';
import type { Mapping } from './punch.js';
import { signRecord } from './registration.js';
import { RelayConnection } from './relay-connection.js';

/**
 * Learns how a new local port looks from outside. A relay says that only in answer to a record, so it is
 * sent a departure under a key that is used once. That lists nothing, and works for an unregistered peer.
 */
export async function observe(
  { namespace, dialOptions }: PeerContext,
  relay: string,
): Promise<Mapping> {
  const endpoint = requireEndpoint(relay);
  const host = await reachableAddress(endpoint, dialOptions.timeoutMs);
  // Binding by hand sets SO_REUSEADDR, which lets a second socket dial from the same port.
  const localAddress = dialOptions.localAddress ?? (isIPv6(host) ? '::' : '0.0.0.0');
  const connection = await RelayConnection.open(formatEndpoint({ ...endpoint, host }), {
    ...dialOptions,
    localAddress,
  });
  try {
    const departure = signRecord(Identity.generate(), namespace, 'unregister', {}, Date.now());
    const { route } = await connection.ask('register', departure, 'observed');
    if (!parseEndpoint(route)) throw new ProtocolError('the observed address is not host:port');
    return { connection, observed: route };
  } catch (error) {
    connection.socket.destroy();
    throw error;
  }
}

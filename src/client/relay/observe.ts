import { parseEndpoint, type Endpoint } from '../../net/endpoint.js';
import { Identity } from '../../wire/identity.js';
import type { PeerContext } from '../context.js';
import type { Supplier } from '../dial-policy.js';
import { ProtocolError } from '../errors.js';
import { RelayConnection } from './connection.js';
import { signRecord } from './registration.js';

/** A connection to the relay, and its address as the relay saw it. It keeps the NAT mapping open. */
export interface Mapping {
  readonly connection: RelayConnection;
  readonly local: Endpoint;
  readonly observed: string;
}

/**
 * Learns how a new local port looks from outside. A relay says that only in answer to a record, so it is
 * sent an unregister record under a throwaway key. That lists nothing, and works for an unregistered peer.
 * It resolves to undefined if a proxy at either end hides the port, since a punch could then not work.
 */
export async function observe(
  context: PeerContext,
  relay: string,
  supplier?: Supplier,
): Promise<Mapping | undefined> {
  if (context.ways.isProxied(relay)) return undefined;
  const throwaway = { namespace: context.namespace, identity: Identity.generate() };
  const ask = async (connection: RelayConnection): Promise<Mapping | undefined> => {
    const record = signRecord(throwaway, 'unregister', {}, context.clock.wallMs());
    const { route } = await connection.ask('register', record, 'observed');
    const port = parseEndpoint(route)?.port;
    if (port === undefined) throw new ProtocolError('the observed address is not host:port');
    if (port !== 0 && !context.ways.isProxied(relay))
      return { connection, local: connection.conn.local, observed: route };
    connection.close();
    return undefined;
  };
  return RelayConnection.open(context, relay, ask, { sharesPort: true, supplier });
}

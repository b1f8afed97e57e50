import { formatEndpoint } from '../../net/endpoint.js';
import type { Terms } from '../../wire/message-types.js';
import type { PeerContext } from '../context.js';
import { RefusedError } from '../errors.js';
import { RelayConnection } from './connection.js';

export interface Reservation extends Terms {
  /** Where callers reach the relay that holds it. */
  readonly route: string;
  /** The `ip:port` at which this peer reached that relay. */
  readonly address: string;
}

export interface Reserved {
  /** The relay, as it was dialled. */
  readonly relay: string;
  readonly connection: RelayConnection;
  readonly reservation: Reservation;
}

export function reserve(context: PeerContext, relay: string): Promise<Reserved> {
  const { namespace, identity } = context;
  return RelayConnection.open(context, relay, async (connection) => {
    const grant = await connection.ask('reserve', { namespace, peer: identity.id }, 'reservation');
    if (!grant.accepted) throw new RefusedError(grant.reason);
    const { route, expiresAtMs, maxBytes, maxDurationMs } = grant;
    const address = formatEndpoint(connection.conn.remote);
    const reservation = { route, address, expiresAtMs, maxBytes, maxDurationMs };
    return { relay, connection, reservation };
  });
}

// The caller's side of going direct. The two ends swap addresses inside the stream, dial each other's, and punch.
// Whoever made the TCP connection, the stream's caller then speaks first.
import { addAbortSignal, type Duplex } from 'node:stream';
import { formatEndpoint } from '../../net/endpoint.js';
import type { Conn, Listener } from '../../net/transport/conn.js';
import { within } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import type { PeerContext } from '../context.js';
import type { RelayCalls } from '../relay/calls.js';
import { dial } from '../relay/connection.js';
import { observe, type Mapping } from '../relay/observe.js';
import type { Secured } from '../stream/caller-handshake.js';
import type { Addresses, Message } from '../stream/messages.js';
import type { PathInfo } from '../stream/path.js';
import type { Session } from '../stream/session.js';
import { ownAddresses } from './own-addresses.js';
import { CAN_SHARE_PORT, punch } from './punch.js';
import type { Race } from '../../util/race.js';

/** Covers two retransmitted SYNs. */
export const OPEN_MS = 4000;
const MAX_ATTEMPTS = 48;

/** Adds each direct connection to `race`, until that is over. Returns the function that starts the punch. */
export type DirectSearch = (
  session: Session,
  race: Race<Secured>,
  secure: (socket: Duplex, route: string) => Promise<Secured>,
) => () => Promise<void>;

export const listenDirect = (
  { transport, localAddress }: PeerContext,
  port: number,
  accept: (conn: Conn) => void,
): Promise<Listener> => transport.listen({ host: localAddress, port, accept, failed: ignore });

export const directSearchOf =
  (context: PeerContext, calls: RelayCalls): DirectSearch =>
  (session, race, secure) => {
    const info: PathInfo = session.path?.info ?? { direct: false, route: '' };
    const party = session.stream.remote.id;
    const supplier = { party, use: 'direct', relayIp: info.relayIp } as const;
    let attempts = 0;
    let mapping: Mapping | undefined;
    const answer = new Promise<Addresses>((resolve) => {
      const onMessage = (message: Message): void => {
        if (message.type !== 'addresses') return;
        resolve(message);
        dialAll(message);
      };
      session.on('message', onMessage);
      void race.winner.then(() => session.off('message', onMessage));
    });

    function attempt(open: (signal: AbortSignal) => Promise<Conn> | Conn): boolean {
      if (race.signal.aborted || ++attempts > MAX_ATTEMPTS) return false;
      void race.add(async (signal) => {
        const { stream, remote } = await open(signal);
        const secured = await secure(addAbortSignal(signal, stream), formatEndpoint(remote));
        context.policy.worked(remote);
        return secured;
      });
      return true;
    }

    function dialAll({ addresses, mapped: [route] }: Addresses): void {
      const from = mapping;
      if (from && route)
        attempt((signal) => punch(context, from, { party, route }, OPEN_MS, signal));
      for (const address of addresses)
        attempt((signal) => dial(context, address, { supplier, timeoutMs: OPEN_MS, signal }));
    }

    async function offerAddresses(): Promise<void> {
      const listener = await listenDirect(context, 0, (conn) => {
        if (!attempt(() => conn)) conn.stream.destroy();
      });
      void race.winner.then(() => listener.close());
      const addresses = ownAddresses(context.localAddress, listener.address.port, info);
      session.send({ type: 'addresses', addresses, mapped: [] });
    }

    offerAddresses().catch(() => race.end());
    return async () => {
      const answered = await within(
        context.clock,
        OPEN_MS,
        Promise.race([answer, race.winner.then(ignore)]),
      );
      if (!CAN_SHARE_PORT || !answered || answered.mayPunch === false || race.signal.aborted)
        return;
      mapping = await observe(context, info.route, await calls.supplierOf(info.route)).catch(
        () => undefined,
      );
      if (mapping) session.send({ type: 'addresses', addresses: [], mapped: [mapping.observed] });
      void race.winner.then(() => mapping?.connection.close());
    };
  };

// The caller's side of going direct. The two ends swap addresses inside the stream, dial each other's, and punch.
// Whoever made the TCP connection, the stream's caller then speaks first.
import { networkInterfaces } from 'node:os';
import { addAbortSignal, type Duplex } from 'node:stream';
import { formatEndpoint } from '../../net/endpoint.js';
import type { Conn, Listener } from '../../net/transport/conn.js';
import { ignore } from '../../util/errors.js';
import type { PeerContext } from '../context.js';
import { mayDial } from '../dial-policy.js';
import { dial } from '../relay/connection.js';
import { observe, type Mapping } from '../relay/observe.js';
import type { Secured } from '../stream/caller-handshake.js';
import type { Message } from '../stream/messages.js';
import type { Session } from '../stream/session.js';
import { CAN_SHARE_PORT, punch } from './punch.js';
import type { Race } from './race.js';

/** Covers two retransmitted SYNs. */
export const OPEN_MS = 4000;
const MAX_ATTEMPTS = 48;
const MAX_OFFERED = 8;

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

export function ownAddresses({ localAddress }: PeerContext, port: number, relay: string): string[] {
  const hosts = localAddress
    ? [localAddress]
    : Object.values(networkInterfaces()).flatMap((list = []) => list.map(({ address }) => address));
  const routes = hosts.map((host) => formatEndpoint({ host, port }));
  return routes.filter((route) => mayDial(route, 'direct', [relay])).slice(0, MAX_OFFERED);
}

export const directSearchOf =
  (context: PeerContext): DirectSearch =>
  (session, race, secure) => {
    const relay = session.path?.info.route ?? '';
    let attempts = 0;
    let mapping: Mapping | undefined;

    function attempt(open: (signal: AbortSignal) => Promise<Conn> | Conn): boolean {
      if (race.signal.aborted || ++attempts > MAX_ATTEMPTS) return false;
      void race.add(async (signal) => {
        const { stream, remote } = await open(signal);
        return secure(addAbortSignal(signal, stream), formatEndpoint(remote));
      });
      return true;
    }

    function onMessage(message: Message): void {
      if (message.type !== 'addresses') return;
      for (const address of message.addresses.filter((each) => mayDial(each, 'direct', [relay])))
        attempt((signal) => dial(context, address, { timeoutMs: OPEN_MS, signal }));
      const [from, to] = [mapping, message.mapped[0]];
      if (from && to) attempt((signal) => punch(context, from, to, OPEN_MS, signal));
    }

    async function offerAddresses(): Promise<void> {
      const listener = await listenDirect(context, 0, (conn) => {
        if (!attempt(() => conn)) conn.stream.destroy();
      });
      void race.winner.then(() => listener.close());
      void race.winner.then(() => session.off('message', onMessage));
      const addresses = ownAddresses(context, listener.address.port, relay);
      session.on('message', onMessage).send({ type: 'addresses', addresses, mapped: [] });
    }

    offerAddresses().catch(() => race.end());
    return async () => {
      if (CAN_SHARE_PORT && !race.signal.aborted)
        mapping = await observe(context, relay).catch(() => undefined);
      if (mapping) session.send({ type: 'addresses', addresses: [], mapped: [mapping.observed] });
      void race.winner.then(() => mapping?.connection.close());
    };
  };

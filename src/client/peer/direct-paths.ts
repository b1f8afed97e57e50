// Finds a direct path for a stream. The two ends swap addresses inside it, dial each other's, and punch.
// Whoever made the TCP connection, the stream's caller then speaks first.
import { once } from 'node:events';
import { createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { addAbortSignal } from 'node:stream';
import { canonicalIp } from '../../net/address.js';
import { formatEndpoint, requireEndpoint } from '../../net/endpoint.js';
import { pause, systemClock } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import type { TryDirect } from '../stream/caller.js';
import type { Addresses, Message } from '../stream/messages.js';
import type { Session } from '../stream/session.js';
import { mayDial, ownAddresses } from './addresses.js';
import type { PeerContext } from './context.js';
import { observe } from './observe.js';
import { Allowance, CAN_SHARE_PORT, punch, type Mapping } from './punch.js';
import { openSocket } from './relay-connection.js';

/** An address on the same network answers within this time, which saves the punch and its quota. */
const PUNCH_DELAY_MS = 250;
/** Covers two retransmitted SYNs. */
const OPEN_MS = 4000;
const SEARCH_MS = 7000;
const MAX_ATTEMPTS = 48;

export const routeOf = ({ remoteAddress = '0.0.0.0', remotePort = 0 }: Socket): string =>
  formatEndpoint({ host: canonicalIp(remoteAddress), port: remotePort });

export const portOf = (server: Server): number => (server.address() as AddressInfo).port;

export async function listenDirect(
  context: PeerContext,
  port: number,
  accept: (socket: Socket) => void,
): Promise<Server> {
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
    accept(socket.on('error', ignore)),
  );
  await once(server.listen(port, context.dialOptions.localAddress), 'listening');
  return server.on('error', ignore);
}

/** The caller's side of one search. It resolves when the search has had its time. */
export async function searchDirect(
  context: PeerContext,
  session: Session,
  tryDirect: TryDirect,
  signal: AbortSignal,
): Promise<void> {
  const relay = session.path?.info.route;
  if (!relay) return;
  let attempts = 0;
  const attempt = (open: (signal: AbortSignal) => Promise<Socket> | Socket): boolean => {
    if (signal.aborted || ++attempts > MAX_ATTEMPTS) return false;
    tryDirect(async (own) => {
      const socket = await open(own);
      return { socket, route: routeOf(socket) };
    });
    return true;
  };
  const server = await listenDirect(context, 0, (socket) => {
    if (!attempt((own) => addAbortSignal(own, socket))) socket.destroy();
  });
  let mapping: Mapping | undefined;
  const onMessage = (message: Message): void => {
    if (message.type !== 'addresses') return;
    for (const address of message.addresses.filter((each) => mayDial(each, relay))) {
      attempt((own) =>
        openSocket(address, { ...context.dialOptions, timeoutMs: OPEN_MS, signal: own }),
      );
    }
    const [from, to] = [mapping, message.mapped[0]];
    if (from && to) attempt((own) => punch(from, to, OPEN_MS, own));
  };
  session.on('message', onMessage);
  try {
    const addresses = ownAddresses(portOf(server), relay, context.dialOptions.localAddress);
    session.send({ type: 'addresses', addresses, mapped: [] });
    await pause(systemClock, PUNCH_DELAY_MS, signal);
    if (CAN_SHARE_PORT && !signal.aborted)
      mapping = await observe(context, relay).catch(() => undefined);
    if (mapping) session.send({ type: 'addresses', addresses: [], mapped: [mapping.observed] });
    await pause(systemClock, SEARCH_MS, signal);
  } finally {
    session.off('message', onMessage);
    mapping?.connection.socket.destroy();
    server.close();
  }
}

/** The host's side. Every connection that it makes goes to `accept`, as if it had come in. */
export class DirectAnswers {
  readonly #context: PeerContext;
  readonly #port: number;
  readonly #accept: (socket: Socket) => void;
  readonly #dials = new Allowance(120);
  readonly #punches = new Allowance(60);

  constructor(context: PeerContext, port: number, accept: (socket: Socket) => void) {
    this.#context = context;
    this.#port = port;
    this.#accept = accept;
  }

  async answer(session: Session, offer: Addresses): Promise<void> {
    const { dialOptions } = this.#context;
    const { direct, route: relay } = session.path?.info ?? {};
    const [theirMapped] = offer.mapped;
    if (direct || !relay) return;
    if (theirMapped) return this.#punch(session, relay, theirMapped);
    session.send({
      type: 'addresses',
      addresses: ownAddresses(this.#port, relay, dialOptions.localAddress),
      mapped: [],
    });
    if (!this.#dials.take()) return;
    for (const address of offer.addresses.filter((each) => mayDial(each, relay))) {
      openSocket(address, { ...dialOptions, timeoutMs: OPEN_MS }).then(this.#accept, ignore);
    }
  }

  async #punch(session: Session, relay: string, theirMapped: string): Promise<void> {
    if (!CAN_SHARE_PORT || !this.#punches.take()) return;
    const mapping = await observe(this.#context, relay);
    // The listening port may be forwarded by the router.
    const forwarded = formatEndpoint({ ...requireEndpoint(mapping.observed), port: this.#port });
    session.send({ type: 'addresses', addresses: [forwarded], mapped: [mapping.observed] });
    // Waiting for that message to arrive makes the two SYNs cross.
    await pause(systemClock, Math.min(500, (session.path?.roundTripMs ?? 0) / 2));
    await punch(mapping, theirMapped, OPEN_MS).then(this.#accept, ignore);
    mapping.connection.socket.destroy();
  }
}

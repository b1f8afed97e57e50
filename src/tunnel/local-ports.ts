// The ports on which `join` listens for local programs.
import { createServer, type Server } from 'node:net';
import { formatEndpoint, type Endpoint } from '../net/endpoint.js';
import { addressesOf } from '../net/lookup.js';
import { bind } from '../net/transport/listen.js';
import { reset } from '../net/transport/tcp.js';
import { StartError, ignore, messageOf } from '../util/errors.js';
import { freeDescriptors } from '../util/files.js';
import type { DatagramFlow } from './datagram-flow.js';
import type { Join } from './join.js';
import type { Place } from './listen-plan.js';
import { LOCAL_SOCKET_OPTIONS } from './local-socket.js';
import { isDialledByHost, type Offer } from './offer.js';
import {
  LOCALHOST,
  LOOPBACK_IPS,
  formatPort,
  isUdp,
  numberOf,
  portOf,
  suffixOf,
  type Port,
} from './services.js';
import { bindUdp, sendDatagram } from './udp.js';

const NO_SUCH_ADDRESS = ['EADDRNOTAVAIL', 'EAFNOSUPPORT'];
const NO_SUCH_NAME = ['ENOTFOUND', 'EAI_AGAIN'];

const codeOf = (error: unknown): string => (error as NodeJS.ErrnoException).code ?? '';

function adviceFor(error: unknown, { shared }: Place, isFirst: boolean): string {
  if ([...NO_SUCH_ADDRESS, ...NO_SUCH_NAME].includes(codeOf(error)))
    return 'choose an address of this machine with --listen';
  const free = numberOf(shared) < 55_000 ? numberOf(shared) + 10_000 : 20_000;
  return `choose another port, as with --listen ${isFirst ? '' : `${formatPort(shared)}=`}${free}`;
}

export class LocalPorts {
  readonly #join: Join;
  readonly #secret: Buffer;
  /** Each socket that listens, at its IP address. */
  readonly #open: (Place & { close(): void })[] = [];
  /** How many more connections fit. The limit leaves descriptors for the stream's next path. */
  #room = 0;

  constructor(join: Join, secret: Buffer) {
    this.#join = join;
    this.#secret = secret;
    join.loopsIn = (offer) => this.#open.filter((place) => this.#isLoop(offer, place));
  }

  /** Resolves to the first address of each place, as it was bound. */
  async open(places: readonly Place[], offer: Offer): Promise<Place[]> {
    const bound: Place[] = [];
    this.#room = await freeDescriptors(2 * places.length);
    for (const [index, place] of places.entries()) {
      try {
        bound.push(await this.#openPlace(place, offer));
      } catch (error) {
        const where = formatEndpoint(place) + suffixOf(place.shared);
        throw new StartError(
          `cannot listen on ${where}: ${messageOf(error)}; ${adviceFor(error, place, index === 0)}`,
        );
      }
    }
    return bound;
  }

  close(): void {
    for (const each of this.#open.splice(0)) each.close();
  }

  async #openPlace(place: Place, offer: Offer): Promise<Place> {
    const isBoth = place.host === LOCALHOST;
    const [host = ''] = isBoth ? LOOPBACK_IPS : await addressesOf(place.host);
    const first = await this.#listen({ ...place, host }, offer);
    if (!isBoth) return first;
    await this.#listen({ ...first, host: LOOPBACK_IPS[1] }, offer).catch((error: unknown) => {
      const isAbsent = NO_SUCH_ADDRESS.includes(codeOf(error));
      if (!isAbsent && place.port !== 0) throw error;
    });
    return first;
  }

  async #listen(place: Place, offer: Offer): Promise<Place> {
    const { shared } = place;
    const listener = await (isUdp(shared)
      ? this.#listenUdp(place, shared)
      : this.#listenTcp(place, shared));
    this.#open.push({ ...listener, shared });
    const bound = { host: listener.host, port: listener.port, shared };
    if (this.#isLoop(offer, bound))
      throw new Error('the share on this machine dials that port, which would be a loop');
    return bound;
  }

  #isLoop(offer: Offer, { host, port, shared }: Place): boolean {
    return isDialledByHost(offer, this.#secret, host, portOf(port, isUdp(shared)));
  }

  async #listenTcp({ host, port }: Endpoint, shared: Port) {
    const server: Server = createServer(
      { ...LOCAL_SOCKET_OPTIONS, pauseOnConnect: true },
      (socket) => {
        socket.on('error', ignore).once('close', () => this.#room++);
        if (this.#room-- > 0) this.#join.carry(socket, shared);
        else reset(socket);
      },
    );
    const address = await bind(server, { host, port });
    server.on('error', ignore);
    return { ...address, close: () => void server.close() };
  }

  async #listenUdp(place: Endpoint, shared: Port) {
    const socket = await bindUdp(place);
    const flows = new Map<string, DatagramFlow>();
    socket.on('message', (datagram, { address: host, port }) => {
      const sender = `${host} ${port}`;
      // Nothing can be sent to port 0.
      if (!flows.has(sender) && port !== 0) {
        const local = {
          send: (answer: Buffer) => sendDatagram(socket, answer, { host, port }),
          close: () => void flows.delete(sender),
        };
        const flow = this.#join.openFlow(local, shared);
        if (flow) flows.set(sender, flow);
      }
      flows.get(sender)?.read(datagram);
    });
    function close(): void {
      for (const flow of flows.values()) flow.reset(true);
      socket.close();
    }
    return { host: socket.address().address, port: socket.address().port, close };
  }
}

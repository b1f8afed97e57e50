// Works out where `join` listens, from what the host shares and from --listen and --only.
import { parseEndpoint, type Endpoint } from '../net/endpoint.js';
import { StartError } from '../util/errors.js';
import { LOCALHOST, formatPort, numberOf, parseService, type Port } from './services.js';

/** A place to listen. Whatever is left out stays as it is. */
type Move = Partial<Endpoint>;

export interface ListenChoices {
  /** Its port is for the first service, and its host for all. */
  readonly first: Move;
  readonly moves: ReadonlyMap<Port, Move>;
  /** Empty for all. */
  readonly only: readonly Port[];
}

export interface Place extends Endpoint {
  /** The host's port that is carried. */
  readonly shared: Port;
}

const LISTEN_FORMS =
  '--listen takes [host:]port, or a shared port and its place, as in 24454/udp=24455';

function parseMove(text: string): Move {
  const isBare = /^\s*:?\d+\s*$/.test(text);
  const endpoint = parseEndpoint(isBare ? `${LOCALHOST}:${text.replace(/\D/g, '')}` : text);
  if (!endpoint) throw new StartError(LISTEN_FORMS);
  return isBare ? { port: endpoint.port } : { ...endpoint, host: endpoint.host.toLowerCase() };
}

const portsIn = (text: string): Port[] | undefined =>
  text.includes(':') ? undefined : parseService(text)?.map(({ port }) => port);

/** Its errors quote nothing, since a slip can put the invite here. */
export function parseChoices(listen: readonly string[], only: readonly string[]): ListenChoices {
  const moves = new Map<Port, Move>();
  const [first, second] = listen.filter((text) => !text.includes('='));
  if (second !== undefined)
    throw new StartError(
      'only one --listen can be for the first port: name the others, as in 24454/udp=24455',
    );
  for (const text of listen.filter((each) => each.includes('='))) {
    const ports = portsIn(text.slice(0, text.indexOf('=')));
    const move = parseMove(text.slice(text.indexOf('=') + 1));
    if (!ports || (move.port ?? 0) + ports.length > 0x10000) throw new StartError(LISTEN_FORMS);
    // A range moves as a whole, to start at that port.
    for (const [index, port] of ports.entries()) {
      if (moves.has(port)) throw new StartError(`--listen names ${formatPort(port)} twice`);
      moves.set(port, { ...move, port: move.port ? move.port + index : 0 });
    }
  }
  const wanted = only.flatMap((list) => list.split(',')).map(portsIn);
  if (wanted.includes(undefined))
    throw new StartError('--only takes a shared port, as in 25565 or 24454/udp');
  return {
    first: first === undefined ? {} : parseMove(first),
    moves,
    only: wanted.flatMap((ports) => ports ?? []),
  };
}

/** Returns the places in the host's order. */
export function planPlaces(
  offered: readonly Port[],
  { first, moves, only }: ListenChoices,
): Place[] {
  const unknown = [...only, ...moves.keys()].find((port) => !offered.includes(port));
  if (unknown)
    throw new StartError(
      `the host does not share ${formatPort(unknown)}, but ${offered.map(formatPort).join(', ')}`,
    );
  return offered
    .filter((port) => only.length === 0 || only.includes(port))
    .map((shared, index) => ({
      shared,
      host: first.host ?? LOCALHOST,
      port: (index === 0 ? first.port : undefined) ?? numberOf(shared),
      ...moves.get(shared),
    }));
}

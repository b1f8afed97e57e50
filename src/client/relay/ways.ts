// A way to a relay is a transport, with or without a proxy. This finds one that the network lets through.
import { addAbortSignal } from 'node:stream';
import { familyOf, isLoopback } from '../../net/address.js';
import type { Conn } from '../../net/transport/conn.js';
import { parseProxy } from '../../net/transport/proxy-url.js';
import { DEFAULT_PORTS, formatRoute, requireRoute } from '../../net/transport/route.js';
import { MINUTE_MS, within, type Clock } from '../../util/clock.js';
import { ignore, messageOf } from '../../util/errors.js';
import { Race } from '../../util/race.js';

/** The first way has this long to itself, and each later one a little. */
const HEAD_START_MS = 1500;
const NEXT_WAY_MS = 400;
const REMEMBERED_MS = 10 * MINUTE_MS;
const MAX_REMEMBERED = 256;

export interface WayOptions {
  /** All traffic to relays goes through this `http://`, `https://` or `socks5://` proxy, and no direct path is tried. */
  readonly proxy?: string | undefined;
  /** Gives a proxy to try for one of `relays` after the direct ways, or undefined for none. */
  readonly fallbackProxy?: ((host: string, port: number) => string | undefined) | undefined;
  /** Whether a relay that is named on port 25601 is also tried at `wss://` on that name. Default true. */
  readonly webSocketFallback?: boolean | undefined;
}

export interface Way {
  readonly route: string;
  readonly proxy?: string | undefined;
}

/** How the finder opens one way. */
export interface WayDialler {
  dial(way: Way, signal: AbortSignal | undefined): Promise<Conn>;
  /** Resolves once the relay has answered on `conn`, to whether that can still be used. */
  check(conn: Conn): Promise<boolean>;
}

export function describeWay({ route, proxy }: Way): string {
  if (proxy === undefined) return route;
  try {
    return `${route} through ${parseProxy(proxy).name}`;
  } catch {
    return `${route} through a proxy whose URL, as from HTTPS_PROXY or ALL_PROXY, is invalid`;
  }
}

/** Lists the ways in the order in which they are tried. A proxy is used only for the application's `own` relays. */
export function waysTo(relay: string, options: WayOptions, isOwn = true): Way[] {
  const { proxy, fallbackProxy, webSocketFallback = true } = options;
  const given = requireRoute(relay);
  const isLocal = isLoopback(given.host);
  const isUsual = given.transport === 'tcp' && given.port === DEFAULT_PORTS.tcp;
  const hasFallback = webSocketFallback && isUsual && !isLocal && familyOf(given.host) === 0;
  const fallback = { ...given, transport: 'wss', port: DEFAULT_PORTS.wss } as const;
  const routes = hasFallback ? [given, fallback] : [given];
  const ways = routes.map((route) => ({ route: formatRoute(route), proxy }));
  if (proxy !== undefined && !isOwn)
    throw new Error(`${relay} is not dialled through the proxy, since another party has named it`);
  if (proxy !== undefined || isLocal || !isOwn) return ways;
  const proxied = routes.map((route) => ({
    route: formatRoute(route),
    proxy: fallbackProxy?.(route.host, route.port),
  }));
  return [...ways, ...proxied.filter((way) => way.proxy)];
}

interface Found {
  readonly way: Way;
  readonly untilMs: number;
  /** False once a connection on it has closed without any answer. */
  isProven: boolean;
}

export class Ways {
  readonly options: WayOptions;
  /** Called when a relay has answered by another way than before. */
  onChange: ((relay: string) => void) | undefined;
  readonly #clock: Clock;
  readonly #found = new Map<string, Found>();

  constructor(clock: Clock, options: WayOptions = {}) {
    if (options.proxy !== undefined) parseProxy(options.proxy);
    if (typeof (options.fallbackProxy ?? ignore) !== 'function')
      throw new TypeError('fallbackProxy must be a function');
    this.#clock = clock;
    this.options = options;
  }

  /** True if the relay was last reached through a proxy, and so does not see this peer's own address. */
  isProxied(relay: string): boolean {
    return (this.options.proxy ?? this.#found.get(relay)?.way.proxy) !== undefined;
  }

  /** Resolves to a connection by the first way that works. `signal` destroys it, whether or not it has opened. */
  async open(
    relay: string,
    isOwn: boolean,
    dialler: WayDialler,
    signal?: AbortSignal,
  ): Promise<Conn> {
    const ways = waysTo(relay, this.options, isOwn);
    if (ways.length === 1 && ways[0]) return dialler.dial(ways[0], signal);
    const last = this.#found.get(relay);
    const known = last && last.untilMs > this.#clock.monotonicMs() ? last : undefined;
    const first = ways.find((way) => known && isSame(way, known.way));
    const order = first ? [first, ...ways.filter((way) => way !== first)] : ways;

    const race = new Race<{ way: Way; conn: Conn }>(signal);
    const errors = new Map<Way, unknown>();
    const attempts: Promise<void>[] = [];
    for (const way of order) {
      const attempt = race.add(async (lost) => {
        try {
          const conn = await dialler.dial(way, lost);
          const isUsable = (way === first && known?.isProven) || (await dialler.check(conn));
          return { way, conn: isUsable ? conn : await dialler.dial(way, lost) };
        } catch (error) {
          errors.set(way, error);
          throw error;
        }
      });
      const aloneMs = attempts.push(attempt) === 1 ? HEAD_START_MS : NEXT_WAY_MS;
      await within(this.#clock, aloneMs, Promise.race([attempt, race.winner]));
    }
    void Promise.all(attempts).then(() => race.end());
    const winner = await race.winner;
    if (!winner) throw signal?.aborted ? signal.reason : noWay(ways, errors);
    this.#remember(relay, winner.way, winner.conn, winner.way === first ? known : undefined);
    if (signal) addAbortSignal(signal, winner.conn.stream);
    return winner.conn;
  }

  #remember(relay: string, way: Way, { stream, socket }: Conn, known: Found | undefined): void {
    const last = this.#found.get(relay);
    const untilMs = known?.untilMs ?? this.#clock.monotonicMs() + REMEMBERED_MS;
    const found = { way, untilMs, isProven: true };
    const { bytesRead } = socket;
    stream.once('close', () => {
      const latest = this.#found.get(relay);
      if (latest && isSame(latest.way, way) && socket.bytesRead === bytesRead)
        latest.isProven = false;
    });
    const [oldest = ''] = this.#found.set(relay, found).keys();
    if (this.#found.size > MAX_REMEMBERED) this.#found.delete(oldest);
    if (last && !isSame(last.way, way)) this.onChange?.(relay);
  }
}

const isSame = (a: Way, b: Way): boolean => a.route === b.route && a.proxy === b.proxy;

/** Returns the first way's error, so that its type and code still tell. Its message then lists every way. */
function noWay(ways: readonly Way[], errors: ReadonlyMap<Way, unknown>): Error {
  const [first] = ways.map((way) => errors.get(way));
  const causes = ways.map((way) => `${describeWay(way)}: ${messageOf(errors.get(way))}`);
  const error = first instanceof Error ? first : new Error();
  return Object.assign(error, { message: `no way works: ${causes.join('; ')}`, causes });
}

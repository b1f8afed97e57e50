// The calling end of a stream. It opens the first path, and each later one that its selector asks for.
import { backoffMs } from '../../util/backoff.js';
import { pause, within } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import { ProtocolError, RefusedError, StreamError } from '../errors.js';
import type { RelayCalls } from '../relay/calls.js';
import { CallerHandshakes, type CallerParts, type Secured } from '../stream/caller-handshake.js';
import { openingOf } from '../stream/encryption.js';
import type { Message } from '../stream/messages.js';
import { circuitInfo } from '../stream/path.js';
import type { Session } from '../stream/session.js';
import type { DirectSearch } from './direct-search.js';
import { Race } from '../../util/race.js';
import { PathSelector, type Search } from './selector.js';

/** If a relay holds a call for this long, the next relay is tried beside it. */
const NEXT_RELAY_MS = 1500;
const FIRST_CALL_RETRY = { firstMs: 100, longestMs: 800, jitter: 1 };
const FIRST_CALL_TRIES = 8;

/** The Rust daemon closes a call without a reason while its host reserves again. */
const isSilentRefusal = (error: unknown): boolean =>
  error instanceof RefusedError && error.reason === 'closed';

export interface OutgoingParts extends CallerParts {
  readonly calls: Pick<RelayCalls, 'relays' | 'call'>;
  /** It is absent if no direct path is wanted. */
  readonly searchDirect?: DirectSearch | undefined;
}

export class OutgoingStream {
  readonly #parts: OutgoingParts;
  readonly #stopping = new AbortController();
  readonly #handshakes: CallerHandshakes;
  #selector: PathSelector | undefined;
  /** The relays that the host has named, and the one through which it was last reached. */
  #hostRelays: readonly string[] = [];
  #lastRelay = '';
  #isHostDirect = false;

  constructor(parts: OutgoingParts) {
    this.#parts = parts;
    this.#handshakes = new CallerHandshakes(parts, this.#stopping.signal);
  }

  /** Resolves once the host has proved its key, and the stream is on its first circuit. */
  async open(): Promise<Session> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#call();
      } catch (error) {
        if (!isSilentRefusal(error) || tries === FIRST_CALL_TRIES) throw error;
      }
      await pause(this.#parts.clock, backoffMs(FIRST_CALL_RETRY, tries), this.#stopping.signal);
    }
  }

  /** No further path is opened. */
  stop(): void {
    this.#stopping.abort();
    this.#selector?.stop();
    this.#handshakes.session?.stopResuming();
  }

  async #call(): Promise<Session> {
    const { clock, calls } = this.#parts;
    const race = new Race<Secured>(this.#stopping.signal);
    const attempts: Promise<void>[] = [];
    for (const route of calls.relays(this.#selector && [this.#lastRelay, ...this.#hostRelays])) {
      const attempt = race.add(async (signal) => {
        const { conn, answer } = await calls.call(route, openingOf('call'), signal);
        return this.#handshakes.secure(conn.stream, circuitInfo(route, conn), answer);
      });
      attempts.push(attempt);
      await within(clock, NEXT_RELAY_MS, Promise.race([attempt, race.winner]));
    }
    void Promise.all(attempts).then(() => race.end());
    const winner = await race.winner;
    if (!winner) throw mostSpecific(race.errors);
    return this.#join(winner);
  }

  #join(secured: Secured): Promise<Session> {
    return this.#handshakes.join(secured, (session, { relays, direct }) => {
      this.#hostRelays = relays;
      this.#isHostDirect = direct;
      if (!secured.info.direct) this.#lastRelay = secured.info.route;
      this.#selector ??= this.#follow(session);
    });
  }

  #follow(session: Session): PathSelector {
    const { clock, searchDirect } = this.#parts;
    const selector = new PathSelector(clock, {
      path: () => session.path,
      call: () =>
        this.#call().catch((error: unknown) => {
          session.pathFault = error;
          throw error;
        }),
      wantsDirect: () => this.#isHostDirect && searchDirect !== undefined,
      search: () => this.#search(session, searchDirect as DirectSearch),
    });
    if (this.#stopping.signal.aborted) selector.stop();
    session.on('over', () => this.stop()).on('review', () => selector.review());
    session.on('message', (message) => this.#receive(session, message));
    return selector;
  }

  #receive({ path }: Session, message: Message): void {
    if (message.type !== 'relays') return;
    this.#hostRelays = message.relays;
    if (!message.leave || path?.info.direct !== false) return;
    this.#lastRelay = '';
    path.isExpiring = true;
    this.#selector?.review();
  }

  #search(session: Session, searchDirect: DirectSearch): Search {
    const race = new Race<Secured>(this.#stopping.signal);
    let hasConnected = false;
    const punch = searchDirect(session, race, (socket, route) => {
      hasConnected = true;
      socket.write(openingOf('call', true));
      return this.#handshakes.secure(socket, { direct: true, route });
    });
    const moved = race.winner.then((winner) => winner && this.#join(winner)).catch(ignore);
    const outcome = moved.then((hasMoved) => {
      if (hasMoved) return 'done';
      return hasConnected ? 'directFailed' : 'failed';
    });
    return { outcome, punch, end: () => race.end() };
  }
}

/** Picks the most useful error: the host's own, a refusal that is worth another try, any other, or an unreachable relay. */
function mostSpecific(errors: readonly unknown[]): unknown {
  const first = (type: new (...args: never[]) => Error): unknown =>
    errors.find((error) => error instanceof type);
  const specific =
    first(StreamError) ??
    first(ProtocolError) ??
    errors.find(isSilentRefusal) ??
    first(RefusedError);
  return specific ?? errors[0] ?? new StreamError('no-path');
}

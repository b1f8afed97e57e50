// The calling end of a stream. It opens the first path, and each later one.
import { randomBytes } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { pause, type Clock } from '../../util/clock.js';
import { sized } from '../../wire/bytes.js';
import type { NodeId } from '../../wire/ids.js';
import { keyIdOf } from '../../wire/key-id.js';
import { WireError, tryDecode } from '../../wire/rules.js';
import { ProtocolError, RefusedError, StreamError } from '../errors.js';
import { handshake, readFrame } from '../handshake.js';
import { openingOf, type Encrypted, type Encryption } from './encryption.js';
import { decodeMessage, encodeMessage, type Message } from './messages.js';
import { Race } from './race.js';
import { Session } from './session.js';

/** A relay that holds a call for this long no longer keeps the next one from being tried. */
const NEXT_RELAY_MS = 1500;
const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 2000;
/** A circuit that carried less than this is not replaced at once, or a tiny ceiling would cause a busy loop. */
const USEFUL_BYTES = 64 * 1024;
const SHORTEST_CYCLE_MS = 250;
const DIRECT_RETRY_MS = [2000, 30_000, 300_000];

export interface Secured extends Encrypted {
  readonly direct: boolean;
  readonly route: string;
}

/** Adds a way to get a direct connection to the search under way. */
export type TryDirect = (
  open: (signal: AbortSignal) => Promise<{ socket: Duplex; route: string }>,
) => void;

/** How a caller reaches one host. */
export interface Transport {
  /** Returns the relays to try, in order. `hints` are the host's own, and `last` worked before. */
  relays(hints: readonly string[], last: string | undefined): string[];
  /** Calls the host and sends `opening`. Resolves once the host's first frame has arrived. */
  call(
    relay: string,
    opening: Buffer,
    signal: AbortSignal,
  ): Promise<{ socket: Duplex; answer: Buffer }>;
  /** Swaps addresses through the session, until `signal` aborts. It is absent if no direct path is wanted. */
  readonly searchDirect?:
    ((session: Session, tryDirect: TryDirect, signal: AbortSignal) => Promise<void>) | undefined;
}

export interface CallerParts {
  readonly clock: Clock;
  readonly id: NodeId;
  readonly encryption: Encryption;
  readonly transport: Transport;
  /** `publicKey` may be left out if the id proves its key. */
  readonly target: { readonly id: NodeId; readonly publicKey?: Buffer | undefined };
  readonly token: Buffer;
}

export class Caller {
  readonly #parts: CallerParts;
  readonly #streamId = randomBytes(16).toString('hex');
  readonly #stopping = new AbortController();
  #session: Session | undefined;
  #paths = 0;
  #hints: readonly string[] = [];
  #lastRelay: string | undefined;
  #hostIsDirect = false;
  /** Handshakes with the host run one at a time, so that both ends agree on which path is the newest. */
  #joining: Promise<unknown> = Promise.resolve();
  #isReplacing = false;
  #directTries = 0;
  /** Infinity while a search is under way. */
  #nextDirectMs = 0;

  constructor(parts: CallerParts) {
    this.#parts = parts;
  }

  /** Resolves once the host has proved its key and accepted the stream. */
  async open(): Promise<Session> {
    return this.#join(await this.#openCircuit());
  }

  /** No further path is opened. */
  stop(): void {
    this.#stopping.abort();
    this.#session?.stopResuming();
  }

  #isStopped(): boolean {
    return this.#stopping.signal.aborted;
  }

  #newSession(publicKey: Buffer): Session {
    const session = new Session(this.#parts.clock, 'caller', {
      id: this.#parts.target.id,
      publicKey,
    });
    session.on('over', () => this.#stopping.abort()).on('review', () => this.#review(session));
    session.on('message', (message) => {
      if (message.type !== 'relays') return;
      this.#hints = message.relays;
      if (!message.leave || session.path?.info.direct !== false) return;
      this.#lastRelay = undefined;
      session.path.isExpiring = true;
      this.#review(session);
    });
    return session;
  }

  #review(session: Session): void {
    const { path } = session;
    if (this.#isStopped()) return;
    if (!this.#isReplacing && (path?.isExpiring ?? true)) void this.#replacePath(session);
    const isDirectDue = this.#hostIsDirect && this.#parts.clock.monotonicMs() >= this.#nextDirectMs;
    if (path?.info.direct === false && isDirectDue) void this.#tryDirect(session);
  }

  async #replacePath(session: Session): Promise<void> {
    const { clock } = this.#parts;
    const { signal } = this.#stopping;
    this.#isReplacing = true;
    for (let delayMs = FIRST_RETRY_MS; !signal.aborted && (session.path?.isExpiring ?? true);) {
      try {
        await this.#join(await this.#openCircuit());
        delayMs = FIRST_RETRY_MS;
        await this.#restAfter(session);
      } catch (error) {
        session.pathFault = error;
        await pause(clock, delayMs * (1 + Math.random() / 2), signal);
        delayMs = Math.min(2 * delayMs, LONGEST_RETRY_MS);
      }
    }
    this.#isReplacing = false;
  }

  /** Waits a moment, unless the new path shows its worth sooner. */
  async #restAfter({ path }: Session): Promise<void> {
    for (
      let waitedMs = 0;
      waitedMs < SHORTEST_CYCLE_MS && (path?.bytes ?? 0) < USEFUL_BYTES;
      waitedMs += 10
    ) {
      if (this.#isStopped()) return;
      await pause(this.#parts.clock, 10);
    }
  }

  async #tryDirect(session: Session): Promise<void> {
    const { clock, transport } = this.#parts;
    this.#nextDirectMs = Infinity;
    if (!transport.searchDirect) return;
    const race = this.#newRace();
    const tryDirect: TryDirect = (open) =>
      void race.add(async (signal) => {
        const { socket, route } = await open(signal);
        socket.write(openingOf('call'));
        return this.#secure(socket, () => readFrame(socket), { direct: true, route });
      });
    const end = (): void => race.end();
    transport.searchDirect(session, tryDirect, race.signal).then(end, end);
    const winner = await race.winner;
    const hasMoved = winner && (await this.#join(winner).catch(() => undefined));
    this.#directTries = hasMoved ? 0 : Math.min(this.#directTries + 1, DIRECT_RETRY_MS.length);
    this.#nextDirectMs =
      clock.monotonicMs() + (DIRECT_RETRY_MS[Math.max(0, this.#directTries - 1)] ?? 0);
  }

  async #openCircuit(): Promise<Secured> {
    const { clock, transport } = this.#parts;
    const race = this.#newRace();
    const attempts: Promise<void>[] = [];
    for (const route of transport.relays(this.#hints, this.#lastRelay)) {
      const attempt = race.add(async (signal) => {
        const { socket, answer } = await transport.call(route, openingOf('call'), signal);
        return this.#secure(socket, () => Promise.resolve(answer), { direct: false, route });
      });
      attempts.push(attempt);
      await Promise.race([attempt, pause(clock, NEXT_RELAY_MS, race.signal)]);
    }
    void Promise.all(attempts).then(() => race.end());
    const winner = await race.winner;
    if (winner) return winner;
    throw mostTelling(race.errors);
  }

  #newRace(): Race<Secured> {
    const race = new Race<Secured>();
    if (this.#isStopped()) race.end();
    const end = (): void => race.end();
    this.#stopping.signal.addEventListener('abort', end);
    void race.winner.then(() => this.#stopping.signal.removeEventListener('abort', end));
    return race;
  }

  #secure(
    raw: Duplex,
    answer: () => Promise<Buffer>,
    info: { direct: boolean; route: string },
  ): Promise<Secured> {
    const { clock, encryption, target } = this.#parts;
    return handshake(clock, raw, async () => {
      const { socket, publicKey } = await encryption.asCaller(raw, await answer());
      const isHost = target.publicKey?.equals(publicKey) ?? keyIdOf(publicKey) === target.id;
      if (!isHost) throw new StreamError('wrong-key');
      return { socket, publicKey, ...info };
    });
  }

  #join(secured: Secured): Promise<Session> {
    const joined = this.#joining.then(() =>
      handshake(this.#parts.clock, secured.socket, () => this.#greet(secured)),
    );
    this.#joining = joined.catch(() => undefined);
    return joined;
  }

  async #greet({ socket, publicKey, direct, route }: Secured): Promise<Session> {
    const { id, token } = this.#parts;
    if (this.#isStopped() || this.#session?.path?.info.direct)
      throw new Error('the path is not needed');
    const received = this.#session?.received ?? 0;
    const hello: Message = {
      type: 'hello',
      stream: this.#streamId,
      path: this.#paths++,
      id,
      token: token.toString('hex'),
      received,
    };
    socket.write(sized(encodeMessage(hello)));
    const frame = await readFrame(socket);
    const reply = tryDecode(() => decodeMessage(frame));
    if (reply instanceof WireError || reply?.type !== 'welcome') throw this.#declined(reply);

    const session = (this.#session ??= this.#newSession(publicKey));
    const { maxBytes, maxDurationMs } = reply;
    this.#hints = reply.relays;
    this.#hostIsDirect = reply.direct;
    if (!direct) this.#lastRelay = route;
    session.attach(socket, { direct, route, maxBytes, maxDurationMs }, reply.received);
    if (this.#isStopped()) session.stopResuming();
    return session;
  }

  #declined(reply: Message | WireError | undefined): Error {
    const message = reply instanceof WireError ? undefined : reply;
    if (message?.type === 'finished') this.#session?.confirmFinished();
    if (message?.type !== 'refused') return new ProtocolError('the host gave no welcome');
    const error = new StreamError(message.reason);
    // A host that still carries the stream is not the one that answered, so that path is kept.
    if (!this.#session?.path) this.#session?.fail(error);
    return error;
  }
}

/** What a host did says more than a relay's refusal, and that says more than a relay that is down. */
function mostTelling(errors: readonly unknown[]): unknown {
  const first = (type: new (...args: never[]) => Error): unknown =>
    errors.find((error) => error instanceof type);
  return (
    first(StreamError) ??
    first(ProtocolError) ??
    first(RefusedError) ??
    errors[0] ??
    new StreamError('no-path')
  );
}

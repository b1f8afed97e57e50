import { backoffMs } from '../../util/backoff.js';
import type { Clock, Timer } from '../../util/clock.js';
import type { Path } from '../stream/path.js';
import { TRANSITIONS, type Event, type PathKind, type State } from './states.js';

const CALL_RETRY = { firstMs: 100, longestMs: 2000, jitter: 0.5 };
const SEARCH_RETRY = { firstMs: 2000, longestMs: 300_000, factor: 15 };
/** A direct path that has lasted for the longest of these times starts them anew. */
const HOLD_OFF = { firstMs: 30_000, longestMs: 600_000 };
const USEFUL_BYTES = 64 * 1024;
const SETTLING_MS = 250;
const DIALLING_MS = 250;
const PUNCHING_MS = 7000;

type PathView = Pick<Path, 'info' | 'isExpiring' | 'bytes'>;

export interface Search {
  /** `done` means that the stream has moved to a direct path. */
  readonly outcome: Promise<'done' | 'failed' | 'directFailed'>;
  /** Resolves once the other end has been asked to punch, or cannot be. */
  punch(): Promise<void>;
  end(): void;
}

/** What the selector sees of a stream, and can do for it. */
export interface PathActions {
  path(): PathView | undefined;
  /** Resolves once the stream has moved to a new circuit. */
  call(): Promise<unknown>;
  wantsDirect(): boolean;
  search(): Search;
}

/** One of the two current states, with its timer. */
interface Track {
  state: State;
  timer?: Timer;
  failures: number;
}

function kindOf(path: PathView | undefined): PathKind {
  if (!path) return 'none';
  if (path.isExpiring) return 'expiring';
  return path.info.direct ? 'direct' : 'circuit';
}

/** Runs the table in `states.ts` for one stream. It knows no socket. */
export class PathSelector {
  readonly #clock: Clock;
  readonly #actions: PathActions;
  readonly #circuits: Track = { state: 'checking', failures: 0 };
  readonly #searches: Track = { state: 'ready', failures: 0 };
  #newCircuit: PathView | undefined;
  #search: Search | undefined;
  #directSinceMs: number | undefined;
  #directFailures = 0;

  constructor(clock: Clock, actions: PathActions) {
    this.#clock = clock;
    this.#actions = actions;
  }

  get states(): [State, State] {
    return [this.#circuits.state, this.#searches.state];
  }

  /** Call it whenever the stream's path may have changed. */
  review(): void {
    const path = this.#actions.path();
    if ((this.#newCircuit?.bytes ?? 0) >= USEFUL_BYTES) this.#send(this.#circuits, 'useful');
    this.#watchDirect(kindOf(path) === 'direct');
    this.#send(this.#circuits, kindOf(path));
    if (path?.info.direct === false && this.#actions.wantsDirect())
      this.#send(this.#searches, 'mayGoDirect');
  }

  stop(): void {
    for (const track of [this.#circuits, this.#searches]) this.#enter(track, 'stopped');
  }

  #watchDirect(isDirect: boolean): void {
    const [sinceMs, nowMs] = [this.#directSinceMs, this.#clock.monotonicMs()];
    this.#directSinceMs = isDirect ? (sinceMs ?? nowMs) : undefined;
    if (isDirect || sinceMs === undefined) return;
    if (nowMs - sinceMs >= HOLD_OFF.longestMs) this.#directFailures = 0;
    this.#send(this.#searches, 'directFailed');
  }

  #send(track: Track, event: Event): void {
    const next = TRANSITIONS[track.state][event];
    if (next && (event === 'done' || next === 'relayed' || next === 'direct')) track.failures = 0;
    if (next && event === 'failed') track.failures++;
    if (next) this.#enter(track, next);
  }

  #enter(track: Track, state: State): void {
    const after = (delayMs: number, run = (): void => this.#send(track, 'timeout')): void => {
      track.timer = this.#clock.after(delayMs, run);
    };
    const finish = (isDone: boolean): void => this.#send(track, isDone ? 'done' : 'failed');
    track.timer?.cancel();
    track.state = state;
    switch (state) {
      case 'checking':
      case 'ready':
        this.review();
        break;
      case 'calling':
        this.#actions.call().then(
          () => finish(true),
          () => finish(false),
        );
        break;
      case 'settling':
        this.#newCircuit = this.#actions.path();
        after(SETTLING_MS);
        break;
      case 'backingOff':
        after(backoffMs(CALL_RETRY, track.failures));
        break;
      case 'dialling':
        this.#search = this.#actions.search();
        void this.#search.outcome.then((outcome) => this.#send(track, outcome));
        after(DIALLING_MS);
        break;
      case 'punching': {
        const search = this.#search;
        void search?.punch().then(() => {
          if (track.state === state && this.#search === search)
            after(PUNCHING_MS, () => search.end());
        });
        break;
      }
      case 'resting':
        after(backoffMs(SEARCH_RETRY, track.failures));
        break;
      case 'holdingOff':
        after(backoffMs(HOLD_OFF, ++this.#directFailures));
        break;
      case 'relayed':
      case 'direct':
      case 'stopped':
    }
  }
}

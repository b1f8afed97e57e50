import type { Clock } from '../../util/clock.js';
import { DEAD_SECONDS, type Path } from './path.js';

/** An answer counts for this long. */
const FRESH_MS = 1000;

/** Finds out whether the other end is still there. It uses wall time, since the monotonic clock stops in a sleep. */
export class Liveness {
  readonly #clock: Clock;
  readonly #pathInUse: () => Path | undefined;
  readonly #waiting: ((isThere: boolean) => void)[] = [];
  #answeredAtMs = -Infinity;
  #tickedAtMs: number;
  #isStopped = false;

  constructor(clock: Clock, pathInUse: () => Path | undefined) {
    this.#clock = clock;
    this.#pathInUse = pathInUse;
    this.#tickedAtMs = clock.wallMs();
  }

  /** Resolves to true once the other end has answered a ping, and to false if the stream ends first. */
  check(): Promise<boolean> {
    const isFresh =
      this.#pathInUse() && Math.abs(this.#clock.wallMs() - this.#answeredAtMs) < FRESH_MS;
    if (isFresh || this.#isStopped) return Promise.resolve(!this.#isStopped);
    return new Promise((resolve) => {
      if (this.#waiting.push(resolve) === 1) this.askAgain();
    });
  }

  /** Call it when the path in use has changed. */
  askAgain(): void {
    if (this.#waiting.length === 0) return;
    this.#pathInUse()?.ping(() => {
      this.#answeredAtMs = this.#clock.wallMs();
      this.#settle(true);
    });
  }

  /** Call it once a second. A path that is probably dead is replaced without waiting for that to be certain. */
  tick(): void {
    const path = this.#pathInUse();
    const nowMs = this.#clock.wallMs();
    const hasSlept = nowMs - this.#tickedAtMs > 1000 * DEAD_SECONDS;
    this.#tickedAtMs = nowMs;
    if (path && (hasSlept || (path.isSilent && this.#waiting.length > 0))) path.isExpiring = true;
  }

  stop(): void {
    this.#isStopped = true;
    this.#settle(false);
  }

  #settle(isThere: boolean): void {
    for (const resolve of this.#waiting.splice(0)) resolve(isThere);
  }
}

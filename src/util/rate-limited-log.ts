import type { Clock } from './clock.js';
import { Deadlines, UNSCHEDULED, type Scheduled } from './deadlines.js';
import type { Logger } from './log.js';

const WINDOW_MS = 60_000;

type Level = 'info' | 'warn' | 'error';
type Window = Scheduled & {
  key: string;
  level: Level;
  message: string;
  reason: string;
  repeats: number;
};

/** Logs the first of each kind of event at once, and its repeats as one count a minute. */
export class RateLimitedLog {
  readonly #clock: Clock;
  readonly #log: Logger;
  /** The kinds of event that were logged in the last minute, and their repeats since then. */
  readonly #windows = new Map<string, Window>();
  readonly #ends: Deadlines<Window>;

  constructor(clock: Clock, log: Logger) {
    this.#clock = clock;
    this.#log = log;
    this.#ends = new Deadlines(clock, (window) => this.#close(window));
  }

  /** `message` and `reason` must come from fixed sets. `detail` is logged with the first event only. */
  write(level: Level, message: string, reason: string, detail?: object): void {
    const key = `${message} ${reason}`;
    const window = this.#windows.get(key);
    if (window) {
      window.repeats++;
      return;
    }
    this.#log[level]({ reason, ...detail }, message);
    const opened = { key, level, message, reason, repeats: 0, dueMs: 0, heapIndex: UNSCHEDULED };
    this.#windows.set(key, opened);
    this.#ends.set(opened, this.#clock.monotonicMs() + WINDOW_MS);
  }

  flush(): void {
    for (const window of [...this.#windows.values()]) this.#close(window);
  }

  /** Logging the count of repeats opens the next window. */
  #close(window: Window): void {
    this.#windows.delete(window.key);
    this.#ends.delete(window);
    if (window.repeats === 0) return;
    this.write(window.level, window.message, window.reason, { repeats: window.repeats });
  }
}

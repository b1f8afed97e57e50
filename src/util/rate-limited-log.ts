import type { Clock } from './clock.js';
import type { Logger } from './log.js';

const WINDOW_MS = 60_000;

type Level = 'info' | 'warn' | 'error';
type Window = { level: Level; message: string; reason: string; repeats: number };

/** Logs the first of each kind of event at once, and its repeats as one count a minute. */
export class RateLimitedLog {
  readonly #clock: Clock;
  readonly #log: Logger;
  /** The kinds of event that were logged in the last minute, and their repeats since then. */
  readonly #windows = new Map<string, Window>();

  constructor(clock: Clock, log: Logger) {
    this.#clock = clock;
    this.#log = log;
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
    this.#windows.set(key, { level, message, reason, repeats: 0 });
    this.#clock.after(WINDOW_MS, () => this.#close(key));
  }

  flush(): void {
    for (const key of [...this.#windows.keys()]) this.#close(key);
  }

  /** Logging the count of repeats opens the next window. */
  #close(key: string): void {
    const window = this.#windows.get(key);
    this.#windows.delete(key);
    if (!window?.repeats) return;
    this.write(window.level, window.message, window.reason, { repeats: window.repeats });
  }
}

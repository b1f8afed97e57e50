import type { Clock } from './clock.js';
import type { Logger } from './log.js';

const WINDOW_MS = 60_000;

type Level = 'info' | 'warn' | 'error';

interface Window {
  repeats: number;
  close(): void;
}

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
    const close = (): void => {
      timer.cancel();
      this.#windows.delete(key);
      // Logging the count of repeats opens the next window.
      if (opened.repeats > 0) this.write(level, message, reason, { repeats: opened.repeats });
    };
    const timer = this.#clock.after(WINDOW_MS, close);
    const opened = { repeats: 0, close };
    this.#windows.set(key, opened);
  }

  flush(): void {
    for (const window of [...this.#windows.values()]) window.close();
  }
}

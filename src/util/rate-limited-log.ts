import type { Clock } from './clock.js';
import type { Logger } from './log.js';

const WINDOW_MS = 60_000;

/** Logs the first of each kind of event at once, and its repeats as one count a minute. */
export class RateLimitedLog {
  readonly #clock: Clock;
  readonly #log: Logger;
  /** The kinds of event that were logged in the last minute, and their repeats since then. */
  readonly #recent = new Map<string, { repeats: number; writeCount(): void }>();

  constructor(clock: Clock, log: Logger) {
    this.#clock = clock;
    this.#log = log;
  }

  /** `message` and `reason` must come from fixed sets. `detail` is logged with the first event only. */
  write(level: 'info' | 'warn' | 'error', message: string, reason: string, detail?: object): void {
    const key = `${message} ${reason}`;
    const recent = this.#recent.get(key);
    if (recent) {
      recent.repeats++;
      return;
    }
    const writeCount = (): void => {
      const { repeats } = window;
      this.#recent.delete(key);
      if (repeats > 0) this.write(level, message, reason, { repeats });
    };
    const window = { repeats: 0, writeCount };
    this.#recent.set(key, window);
    this.#log[level]({ reason, ...detail }, message);
    this.#clock.after(WINDOW_MS, writeCount);
  }

  flush(): void {
    for (const window of [...this.#recent.values()]) window.writeCount();
  }
}

import type { Clock } from '../util/clock.js';
import { messageOf } from '../util/errors.js';
import type { Logger } from '../util/log.js';
import { RateLimitedLog } from '../util/rate-limited-log.js';

/** Counts and logs what happens. It is never given a password, a token or a code. */
export class Activity {
  /** Each counter has one label, whose values must come from a fixed set. */
  readonly counts = {
    requests: new Map<string, number>(),
    messages: new Map<string, number>(),
    message_errors: new Map<string, number>(),
    shard_bytes: new Map<string, number>(),
    displacements: new Map<string, number>(),
    faults: new Map<string, number>(),
  };
  readonly log: Logger;
  readonly #rateLimited: RateLimitedLog;

  constructor(clock: Clock, log: Logger) {
    this.log = log;
    this.#rateLimited = new RateLimitedLog(clock, log);
  }

  count(name: keyof Activity['counts'], label: string, amount = 1): void {
    const counts = this.counts[name];
    counts.set(label, (counts.get(label) ?? 0) + amount);
  }

  /** Repeats are logged as one count a minute, so `message` and `reason` must come from fixed sets. */
  warn(message: string, reason: string, detail?: object): void {
    this.#rateLimited.write('warn', message, reason, detail);
  }

  displaced(table: 'connections' | 'socket_bytes' | 'response_bytes'): void {
    this.count('displacements', table);
    this.warn('displaced', table);
  }

  /** Reports a fault that is not the peer's doing. */
  failed(what: string, error: unknown): void {
    this.count('faults', what);
    const { stack } = error as Partial<Error>;
    this.#rateLimited.write('error', 'failed', what, { cause: messageOf(error), stack });
  }

  stop(): void {
    this.#rateLimited.flush();
  }
}

import type { Clock } from '../base/clock.js';
import type { Logger } from './log.js';

export const FOLD_MS = 60_000;

interface Fold {
  readonly write: (repeats: number) => void;
  repeats: number;
}

/** Logs the first of each kind of event at once, and the rest as one count a minute. */
export class FoldingLog {
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #folds = new Map<string, Fold>();

  constructor(clock: Clock, log: Logger) {
    this.#clock = clock;
    this.#log = log;
  }

  /** `message` and `reason` must come from closed sets. `detail` is logged with the first only. */
  note(level: 'info' | 'error', message: string, reason: string, detail?: object): void {
    const key = `${message} ${reason}`;
    const fold = this.#folds.get(key);
    if (fold) {
      fold.repeats++;
      return;
    }
    this.#log[level]({ reason, ...detail }, message);
    this.#open(key, (repeats) => this.#log[level]({ reason, repeats }, message));
  }

  flush(): void {
    for (const fold of this.#folds.values()) {
      if (fold.repeats > 0) fold.write(fold.repeats);
      fold.repeats = 0;
    }
  }

  #open(key: string, write: Fold['write']): void {
    const fold = { write, repeats: 0 };
    this.#folds.set(key, fold);
    this.#clock.after(FOLD_MS, () => {
      this.#folds.delete(key);
      if (fold.repeats === 0) return;
      write(fold.repeats);
      this.#open(key, write);
    });
  }
}

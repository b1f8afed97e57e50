import type { Clock } from '../base/clock.js';
import { Deadlines, UNSCHEDULED, type Scheduled } from '../base/deadlines.js';
import type { Logger } from './log.js';

const FOLD_MS = 60_000;

interface Fold extends Scheduled {
  readonly level: 'info' | 'error';
  readonly message: string;
  readonly reason: string;
  repeats: number;
}

/** Logs the first of each kind of event at once, and the rest as one count a minute. */
export class FoldingLog {
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #folds = new Map<string, Fold>();
  /** The folds that are gathering repeats. */
  readonly #open: Deadlines<Fold>;

  constructor(clock: Clock, log: Logger) {
    this.#clock = clock;
    this.#log = log;
    this.#open = new Deadlines(clock, (fold) => this.#writeCount(fold));
  }

  /** `message` and `reason` must come from closed sets. `detail` is logged with the first only. */
  note(level: Fold['level'], message: string, reason: string, detail?: object): void {
    const key = `${message} ${reason}`;
    let fold = this.#folds.get(key);
    if (fold && fold.slot !== UNSCHEDULED) {
      fold.repeats++;
      return;
    }
    fold = { level, message, reason, repeats: 0, dueMs: 0, slot: UNSCHEDULED };
    this.#folds.set(key, fold);
    this.#log[level]({ reason, ...detail }, message);
    this.#open.set(fold, this.#clock.monotonicMs() + FOLD_MS);
  }

  flush(): void {
    for (const fold of this.#open.all()) this.#writeCount(fold);
  }

  #writeCount(fold: Fold): void {
    const { level, message, reason, repeats } = fold;
    if (repeats === 0) return;
    this.#log[level]({ reason, repeats }, message);
    fold.repeats = 0;
    this.#open.set(fold, this.#clock.monotonicMs() + FOLD_MS);
  }
}

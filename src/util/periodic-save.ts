import { every, type Clock, type Timer } from './clock.js';

/** Allowing for a slow write, a killed process loses less than 10 s of changes. */
const SAVE_INTERVAL_MS = 5000;

export interface Saveable {
  isDirty(): boolean;
  write(): Promise<void>;
  /** Called when saving starts to fail, with the error, and when it works again, without. */
  report(error?: unknown): void;
}

/** Keeps a state file current, one write at a time. A failed write is tried again. */
export class PeriodicSave {
  readonly #state: Saveable;
  readonly #timer: Timer;
  #writing: Promise<void> | undefined;
  #failing = false;

  constructor(clock: Clock, state: Saveable) {
    this.#state = state;
    this.#timer = every(clock, SAVE_INTERVAL_MS, () => {
      this.#writing ??= this.#save().finally(() => (this.#writing = undefined));
    });
  }

  get failing(): boolean {
    return this.#failing;
  }

  /** Saves one last time. */
  async stop(): Promise<void> {
    this.#timer.cancel();
    await this.#writing;
    await this.#save();
  }

  async #save(): Promise<void> {
    if (!this.#state.isDirty()) return;
    try {
      await this.#state.write();
      if (this.#failing) this.#state.report();
      this.#failing = false;
    } catch (error) {
      if (!this.#failing) this.#state.report(error);
      this.#failing = true;
    }
  }
}

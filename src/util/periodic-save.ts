import { every, type Clock, type Timer } from './clock.js';
import { messageOf } from './errors.js';
import type { Problems } from './problems.js';
import { Turns } from './turns.js';

/** Allowing for a slow write, a killed process loses less than 10 s of changes. */
const SAVE_INTERVAL_MS = 5000;

export const NOT_SAVED = 'state-not-saved';

export interface Saveable {
  readonly path: string;
  /** What the file holds, as in "the byte count". */
  readonly content: string;
  isDirty(): boolean;
  write(): Promise<void>;
}

/** Keeps a state file current, one write at a time. A failed write is tried again. */
export class PeriodicSave {
  readonly #problems: Problems;
  readonly #state: Saveable;
  readonly #timer: Timer;
  readonly #writes = new Turns();

  constructor(clock: Clock, problems: Problems, state: Saveable, intervalMs = SAVE_INTERVAL_MS) {
    this.#problems = problems;
    this.#state = state;
    this.#timer = every(clock, intervalMs, () => {
      if (this.#writes.size === 0) void this.flush();
    });
  }

  /** Saves any change, after the write in progress. Resolves to the error's message if that fails. */
  flush(): Promise<string | undefined> {
    return this.#writes.run(() => this.#save());
  }

  /** Saves one last time. */
  async stop(): Promise<void> {
    this.#timer.cancel();
    await this.flush();
  }

  async #save(): Promise<string | undefined> {
    const { path, content } = this.#state;
    const name = { code: NOT_SAVED, subject: content };
    try {
      if (this.#state.isDirty()) await this.#state.write();
      this.#problems.clear(name, `${content} can be saved again`, { path });
      return undefined;
    } catch (error) {
      const cause = messageOf(error);
      const cure = 'Free some disk space, or make the state folder writable.';
      const text = `${content} cannot be saved`;
      this.#problems.raise({ ...name, text, cause, cure, isError: true }, { path });
      return cause;
    }
  }
}

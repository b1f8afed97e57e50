export const MINUTES_KEPT = 60;

/** Running totals, or what they grew by in one minute. */
export type Counts = Readonly<Record<'bytes' | 'circuits' | 'refusals', number>>;

/** The last hour, minute by minute. */
export class History {
  readonly #read: () => Counts;
  readonly #finished: Counts[] = [];
  #atMinuteStart: Counts;

  constructor(read: () => Counts) {
    this.#read = read;
    this.#atMinuteStart = read();
  }

  /** Oldest first. The last is the minute now running. */
  get minutes(): Counts[] {
    const [then, now] = [this.#atMinuteStart, this.#read()];
    const running = {
      bytes: now.bytes - then.bytes,
      circuits: now.circuits - then.circuits,
      refusals: now.refusals - then.refusals,
    };
    return [...this.#finished, running];
  }

  closeMinute(): void {
    this.#finished.splice(0, Infinity, ...this.minutes.slice(1 - MINUTES_KEPT));
    this.#atMinuteStart = this.#read();
  }
}

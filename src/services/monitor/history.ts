export const MINUTES_KEPT = 60;

/** Running totals, or what they grew by in one minute. */
export type Counts = Readonly<Record<'bytes' | 'circuits' | 'refusals', number>>;

/** Keeps the counts of the last hour, minute by minute. */
export class History {
  readonly #read: () => Counts;
  readonly #finished: Counts[] = [];
  #atMinuteStart: Counts;

  constructor(read: () => Counts) {
    this.#read = read;
    this.#atMinuteStart = read();
  }

  /** Oldest first. The last entry is the current minute. */
  get minutes(): Counts[] {
    const now = this.#read();
    const rise = (name: keyof Counts): number => now[name] - this.#atMinuteStart[name];
    const running = {
      bytes: rise('bytes'),
      circuits: rise('circuits'),
      refusals: rise('refusals'),
    };
    return [...this.#finished, running];
  }

  closeMinute(): void {
    this.#finished.splice(0, Infinity, ...this.minutes.slice(1 - MINUTES_KEPT));
    this.#atMinuteStart = this.#read();
  }
}

import type { Clock } from '../util/clock.js';
import type { RelaySettings } from './settings.js';

/** Bytes relayed, by UTC month as `YYYY-MM`. The last entry is the month being counted. */
export type Usage = Readonly<Record<string, number>>;

const MONTHS_KEPT = 12;

/** The bytes relayed this month, against `relay_monthly_bytes`. They are counted with no limit too. */
export class Budget {
  readonly #clock: Clock;
  readonly #settings: RelaySettings;
  readonly #otherMonths: Map<string, number>;
  #month: string;
  #usedBytes: number;
  /** Wall time less monotonic time, which changes only when the wall clock is set. */
  #offsetMs = NaN;

  constructor(clock: Clock, settings: RelaySettings, usage: Usage) {
    this.#clock = clock;
    this.#settings = settings;
    const months = Object.entries(usage);
    [this.#month, this.#usedBytes] = months.pop() ?? ['', 0];
    this.#otherMonths = new Map(months);
    this.followCalendar();
  }

  get month(): string {
    return this.#month;
  }

  get usedBytes(): number {
    return this.#usedBytes;
  }

  get limitBytes(): number {
    return this.#settings.relay_monthly_bytes;
  }

  get leftBytes(): number {
    return this.limitBytes === 0 ? Infinity : Math.max(0, this.limitBytes - this.#usedBytes);
  }

  get usage(): Usage {
    const months = [...this.#otherMonths, [this.#month, this.#usedBytes] as const];
    return Object.fromEntries(months.slice(-MONTHS_KEPT));
  }

  spend(bytes: number): void {
    this.#usedBytes += bytes;
  }

  /**
   * Starts a new count in a new month. If the clock moves back, or is corrected to a month already
   * seen, the current count is kept, so a clock change grants no budget.
   */
  followCalendar(): void {
    const month = new Date(this.#clock.wallMs()).toISOString().slice(0, 7);
    const offsetMs = this.#clock.wallMs() - this.#clock.monotonicMs();
    const wasSet = Math.abs(offsetMs - this.#offsetMs) > 60_000;
    this.#offsetMs = offsetMs;
    if (month === this.#month) return;
    if (this.#month) this.#otherMonths.set(this.#month, this.#usedBytes);
    const keepsCount = month < this.#month || (wasSet && this.#otherMonths.has(month));
    this.#usedBytes = Math.max(this.#otherMonths.get(month) ?? 0, keepsCount ? this.#usedBytes : 0);
    this.#otherMonths.delete(month);
    this.#month = month;
  }
}

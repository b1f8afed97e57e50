import { DAY_MS, HOUR_MS, type Clock } from '../util/clock.js';

/** An hour's start in Unix milliseconds, and the bytes counted in it. */
export type StoredHour = readonly [startMs: number, bytes: number];

interface Hour {
  readonly wallMs: number;
  /** Ages go by this, so that setting the clock does not change the rate. */
  readonly monotonicMs: number;
  bytes: number;
}

/** The bytes counted in each hour of the last day. It is saved, so a restart keeps the forecast. */
export class RecentUse {
  readonly #clock: Clock;
  readonly #budget: { readonly totalBytes: number };
  /** Oldest first. */
  #hours: Hour[];
  #countedBytes: number;

  constructor(clock: Clock, budget: { totalBytes: number }, stored: readonly StoredHour[] = []) {
    this.#clock = clock;
    this.#budget = budget;
    this.#countedBytes = budget.totalBytes;
    const nowMs = clock.wallMs();
    const offsetMs = clock.monotonicMs() - nowMs;
    this.#hours = stored
      .filter(([wallMs]) => wallMs <= nowMs)
      .map(([wallMs, bytes]) => ({ wallMs, monotonicMs: wallMs + offsetMs, bytes }));
    this.#update();
  }

  /** The rate is taken over at least an hour, so that a burst is not taken for the usual rate. */
  get bytesPerMs(): number {
    this.#update();
    const spanMs = this.#clock.monotonicMs() - (this.#hours[0]?.monotonicMs ?? 0);
    return this.#hours.reduce((sum, { bytes }) => sum + bytes, 0) / Math.max(HOUR_MS, spanMs);
  }

  /** It is empty after an idle day, so that an idle relay has nothing to save. */
  get stored(): StoredHour[] {
    this.#update();
    if (this.#hours.every(({ bytes }) => bytes === 0)) return [];
    return this.#hours.map(({ wallMs, bytes }) => [wallMs, Math.round(bytes)]);
  }

  #update(): void {
    const nowMs = this.#clock.monotonicMs();
    let hour = this.#hours.at(-1);
    if (!hour || nowMs - hour.monotonicMs >= HOUR_MS) {
      hour = { wallMs: Math.floor(this.#clock.wallMs()), monotonicMs: nowMs, bytes: 0 };
      const kept = this.#hours.filter(({ monotonicMs }) => nowMs - monotonicMs < DAY_MS + HOUR_MS);
      this.#hours = [...kept, hour];
    }
    hour.bytes += this.#budget.totalBytes - this.#countedBytes;
    this.#countedBytes = this.#budget.totalBytes;
  }
}

import type { Billing } from '../net/packet-meter.js';
import type { Clock } from '../util/clock.js';
import { MonthlyCounts, type Usage } from './monthly-counts.js';
import { periodAt, periodNamed, type Period } from './period.js';
import type { RelaySettings } from './settings.js';

const MIN_PACED_BYTES = 10e9;
/** The fraction of the budget, or of the reserve, that may be used at once before pacing starts. */
const UP_FRONT = 0.1;
const RESERVE_SHARE = 0.02;
const MIN_RESERVE_BYTES = 100e6;
const MIN_USEFUL_BYTES = 1024;

/**
 * Counts the traffic of peers against `relay_monthly_bytes`, and works out the rate at which the
 * rest would last the period. Once it is spent, a small reserve serves everything but circuits.
 */
export class Budget implements Billing {
  /** Called when a write spends the last of the budget. */
  onSpent = (): void => undefined;
  /** The bytes counted since the daemon started, over all periods. */
  totalBytes = 0;
  /** The `budget_reset_day` by which the counts are kept. */
  resetDay: number;
  period: Period;
  readonly clock: Clock;
  readonly #settings: RelaySettings;
  readonly #counts: MonthlyCounts;
  /** Wall time less monotonic time, which changes only when the wall clock is set. */
  #offsetMs = NaN;
  /** The wall time from which the reserve is paced, once the budget is spent. */
  #spentAtMs: number | undefined;
  /** Traffic is paced while `usedBytes` is at or above this threshold, which rises through the period. */
  #lineBytes = Infinity;
  #pace = Infinity;

  constructor(clock: Clock, settings: RelaySettings, usage: Usage, resetDay = 1) {
    this.resetDay = resetDay;
    this.period = periodAt(clock.wallMs(), resetDay);
    this.clock = clock;
    this.#settings = settings;
    this.#counts = new MonthlyCounts(usage);
    this.update();
  }

  get month(): string {
    return this.#counts.month;
  }

  get usage(): Usage {
    return this.#counts.usage;
  }

  get usedBytes(): number {
    return this.#counts.usedBytes;
  }

  get limitBytes(): number {
    return this.#settings.relay_monthly_bytes;
  }

  get leftBytes(): number {
    return this.limitBytes === 0 ? Infinity : Math.max(0, this.limitBytes - this.usedBytes);
  }

  /** What is left of the budget and the reserve together. */
  get leftWithReserveBytes(): number {
    return this.limitBytes === 0
      ? Infinity
      : Math.max(0, this.limitBytes + this.#reserveBytes - this.usedBytes);
  }

  /** True once the budget is spent, and too little of the reserve is left for a reply. */
  get isExhausted(): boolean {
    return this.leftWithReserveBytes < MIN_USEFUL_BYTES;
  }

  /** The rate, in bytes per second, to which traffic is limited. It is Infinity while nothing is paced. */
  get pace(): number {
    return this.usedBytes < this.#lineBytes ? Infinity : this.#pace;
  }

  /** True if pacing is enabled, and the budget is large enough to be paced. */
  get hasPacing(): boolean {
    return this.#settings.budget_pacing && this.limitBytes >= MIN_PACED_BYTES;
  }

  get countsInput(): boolean {
    return this.#settings.budget_counts === 'both';
  }

  get #reserveBytes(): number {
    return Math.max(MIN_RESERVE_BYTES, Math.floor(RESERVE_SHARE * this.limitBytes));
  }

  spend(bytes: number): void {
    this.totalBytes += bytes;
    this.#counts.usedBytes += bytes;
    if (this.leftBytes > 0 || this.#spentAtMs !== undefined) return;
    this.update();
    if (this.leftBytes === 0) this.onSpent();
  }

  setUsed(bytes: number): void {
    this.update();
    this.#counts.reset(this.month, bytes);
    this.update();
  }

  /** Recomputes the period and the pace from the clock and the settings. Call it about once a second. */
  update(): void {
    const wallMs = this.clock.wallMs();
    const offsetMs = wallMs - this.clock.monotonicMs();
    const wasSet = Math.abs(offsetMs - this.#offsetMs) > 60_000;
    this.#offsetMs = offsetMs;
    this.period = periodAt(wallMs, this.#settings.budget_reset_day);
    if (this.resetDay !== this.#settings.budget_reset_day) this.#changeResetDay();
    this.#counts.moveTo(this.period.month, wasSet);

    const { startMs, endMs } = this.period;
    const isSpent = this.leftBytes === 0;
    this.#spentAtMs = isSpent ? Math.min(this.#spentAtMs ?? wallMs, wallMs) : undefined;
    const fromMs = Math.max(startMs, this.#spentAtMs ?? startMs);
    const allowedShare = UP_FRONT + ((1 - UP_FRONT) * (wallMs - fromMs)) / (endMs - fromMs);
    const isPaced = isSpent ? this.#settings.budget_pacing : this.hasPacing;
    if (!isPaced) this.#lineBytes = Infinity;
    else if (isSpent) this.#lineBytes = this.limitBytes + allowedShare * this.#reserveBytes;
    else this.#lineBytes = allowedShare * this.limitBytes;
    const leftBytes = isSpent ? this.leftWithReserveBytes : this.leftBytes;
    this.#pace = Math.max(1, (1000 * leftBytes) / (endMs - wallMs));
  }

  /** Bytes have no timestamps, so the whole count is kept if the old period overlaps the new one. */
  #changeResetDay(): void {
    const { month, startMs } = this.period;
    const overlaps = periodNamed(this.month, this.resetDay).endMs > startMs;
    if (overlaps) this.#counts.reset(month, this.usedBytes);
    this.resetDay = this.#settings.budget_reset_day;
  }
}

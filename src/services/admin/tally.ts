import { HOUR_MS, type Clock } from '../../util/clock.js';

const HOURS_KEPT = 24;
/** The present rate is the average over this many ticks. */
const RATE_TICKS = 5;

interface Slice<K> {
  readonly startMs: number;
  readonly amounts: Map<K, number>;
}

/**
 * Sums amounts by key, over the last day. Each hour holds a bounded number of keys, and drops the
 * smaller half when it is full, so a crowd of light users cannot hide a heavy one.
 */
export class Tally<K> {
  readonly #clock: Clock;
  readonly #keysPerHour: number;
  /** Both lists are oldest first. Amounts go into `#present`, which `tick` then adds to the current hour. */
  #hours: Slice<K>[] = [];
  #ticks: Slice<K>[] = [];
  #present: Slice<K>;

  constructor(clock: Clock, keysPerHour: number) {
    this.#clock = clock;
    this.#keysPerHour = keysPerHour;
    this.#present = { startMs: clock.monotonicMs(), amounts: new Map() };
  }

  add(key: K, amount: number): void {
    this.#addTo(this.#present, key, amount);
  }

  /** Call it once a second. */
  tick(): void {
    const startMs = this.#clock.monotonicMs();
    let hour = this.#hours.at(-1);
    if (!hour || startMs - hour.startMs >= HOUR_MS)
      this.#hours.push((hour = { startMs, amounts: new Map() }));
    for (const [key, amount] of this.#present.amounts) this.#addTo(hour, key, amount);
    this.#hours = this.#hours.filter((each) => startMs - each.startMs < HOURS_KEPT * HOUR_MS);
    this.#ticks = [...this.#ticks, this.#present].slice(-RATE_TICKS);
    this.#present = { startMs, amounts: new Map() };
  }

  totals(): Map<K, number> {
    const totals = new Map<K, number>();
    for (const { amounts } of [...this.#hours, this.#present])
      for (const [key, amount] of amounts) totals.set(key, (totals.get(key) ?? 0) + amount);
    return totals;
  }

  perSecond(key: K): number {
    const slices = [...this.#ticks, this.#present];
    const sum = slices.reduce((total, { amounts }) => total + (amounts.get(key) ?? 0), 0);
    const spanMs = this.#clock.monotonicMs() - (slices[0]?.startMs ?? 0);
    return Math.round((1000 * sum) / Math.max(1000, spanMs));
  }

  #addTo({ amounts }: Slice<K>, key: K, amount: number): void {
    amounts.set(key, (amounts.get(key) ?? 0) + amount);
    if (amounts.size <= this.#keysPerHour) return;
    const median = Float64Array.from(amounts.values()).sort()[amounts.size >> 1] ?? 0;
    for (const [each, held] of amounts) if (held < median) amounts.delete(each);
    for (const [each, held] of amounts)
      if (held === median && amounts.size > this.#keysPerHour / 2) amounts.delete(each);
  }
}

/** Bytes counted in each period, by its month. The last entry is the one being counted. */
export type Usage = Readonly<Record<string, number>>;

const MONTHS_KEPT = 12;

/** Keeps each month's count apart, whatever the wall clock does. One is never copied into another. */
export class MonthlyCounts {
  month: string;
  /** The count that the budget goes by. */
  usedBytes: number;
  readonly #otherMonths: Map<string, number>;
  /** The part of `usedBytes` that belongs to a later month, which the clock has moved back from. */
  #borrowedBytes = 0;
  /** If the clock jumped into this month: where from, and what the count was then. */
  #jump: { readonly from: string; readonly usedBytes: number } | undefined;

  constructor(usage: Usage) {
    const months = Object.entries(usage);
    [this.month, this.usedBytes] = months.pop() ?? ['', 0];
    this.#otherMonths = new Map(months);
  }

  get usage(): Usage {
    const current = [this.month, this.usedBytes - this.#borrowedBytes] as const;
    return Object.fromEntries([...this.#otherMonths, current].slice(-MONTHS_KEPT));
  }

  /** Replaces the count, and takes it to be that of `month`. */
  reset(month: string, usedBytes: number): void {
    this.#otherMonths.delete(month);
    this.month = month;
    this.usedBytes = usedBytes;
    this.#borrowedBytes = 0;
    this.#jump = undefined;
  }

  /** `isJump` says that the clock was set, rather than that time passed. */
  moveTo(month: string, isJump: boolean): void {
    const from = this.month;
    if (month === from) return;
    if (from) this.#otherMonths.set(from, this.usedBytes - this.#borrowedBytes);
    // Returning to the month that it jumped from shows that the clock was wrong in between.
    const isReturn = this.#jump?.from === month;
    const meanwhileBytes = isReturn ? this.usedBytes - (this.#jump?.usedBytes ?? 0) : 0;
    const ownBytes = (this.#otherMonths.get(month) ?? 0) + meanwhileBytes;
    // Moving back in time must not grant a fresh budget.
    this.#borrowedBytes = month < from ? Math.max(0, this.usedBytes - ownBytes) : 0;
    this.usedBytes = ownBytes + this.#borrowedBytes;
    this.#jump =
      (isJump || month < from) && !isReturn ? { from, usedBytes: this.usedBytes } : undefined;
    this.#otherMonths.delete(month);
    this.month = month;
  }
}

/** Bytes counted in each period, by its month. The last entry is the one being counted. */
export type Usage = Readonly<Record<string, number>>;

const MONTHS_KEPT = 12;

/** Keeps a byte count for each month, and keeps the counts right when the wall clock is set. */
export class MonthlyCounts {
  month: string;
  /** The current month's count, which the budget is checked against. */
  usedBytes: number;
  readonly #otherMonths: Map<string, number>;
  /** The part of `usedBytes` carried over from a later month when the clock was set back. Not saved. */
  #borrowedBytes = 0;
  /** Set if the clock jumped into this month: the month it left, and `usedBytes` just after the jump. */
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

  /** Makes `month` the current month, with this count. */
  reset(month: string, usedBytes: number): void {
    this.#otherMonths.delete(month);
    this.month = month;
    this.usedBytes = usedBytes;
    this.#borrowedBytes = 0;
    this.#jump = undefined;
  }

  /** Switches to `month`. `isJump` is true if the month changed because the clock was set. */
  moveTo(month: string, isJump: boolean): void {
    const from = this.month;
    if (month === from) return;
    if (from) this.#otherMonths.set(from, this.usedBytes - this.#borrowedBytes);
    // If the clock returns from a jump, it was wrong, and the bytes sent meanwhile belong to `month`.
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

// A budget's period runs from its reset day, UTC, to the next. It is named after the month in which it starts.

export interface Period {
  /** As `YYYY-MM`. */
  readonly month: string;
  readonly startMs: number;
  readonly endMs: number;
}

/** In a month too short to have the reset day, the reset is on the month's last day. */
function resetMs(year: number, monthIndex: number, resetDay: number): number {
  return Math.min(Date.UTC(year, monthIndex, resetDay), Date.UTC(year, monthIndex + 1, 0));
}

function periodFrom(year: number, monthIndex: number, resetDay: number): Period {
  const startMs = resetMs(year, monthIndex, resetDay);
  const month = new Date(startMs).toISOString().slice(0, 7);
  return { month, startMs, endMs: resetMs(year, monthIndex + 1, resetDay) };
}

export function periodAt(wallMs: number, resetDay: number): Period {
  const date = new Date(wallMs);
  const [year, monthIndex] = [date.getUTCFullYear(), date.getUTCMonth()];
  const hasReset = wallMs >= resetMs(year, monthIndex, resetDay);
  return periodFrom(year, hasReset ? monthIndex : monthIndex - 1, resetDay);
}

export const periodNamed = (month: string, resetDay: number): Period =>
  periodFrom(Number(month.slice(0, 4)), Number(month.slice(5)) - 1, resetDay);

// The file is JSON: { "version": 1, "hour": [...], "day": [...], "period": [...] }. Each list has a
// [start in Unix milliseconds, bytes, circuits, refusals] for each step in which something happened.
import { DAY_MS, MINUTE_MS } from '../../util/clock.js';

const FORMAT_VERSION = 1;

/** Each span of time that can be charted, and the steps that it is kept in. */
export const SPANS = {
  hour: { stepMs: MINUTE_MS, steps: 60 },
  day: { stepMs: 30 * MINUTE_MS, steps: 48 },
  period: { stepMs: DAY_MS, steps: 31 },
};
export type Span = keyof typeof SPANS;
export const SPAN_NAMES = Object.keys(SPANS) as Span[];

export type Counts = Readonly<Record<'bytes' | 'circuits' | 'refusals', number>>;
export type Step = Counts & { readonly startMs: number };

const NONE: Counts = { bytes: 0, circuits: 0, refusals: 0 };

/** Keeps counts by wall time, so that they line up across restarts. */
export class History {
  readonly #spans: Record<Span, Map<number, Counts>> = {
    hour: new Map(),
    day: new Map(),
    period: new Map(),
  };

  add(wallMs: number, { bytes, circuits, refusals }: Counts): void {
    for (const name of SPAN_NAMES) {
      const { stepMs, steps } = SPANS[name];
      const span = this.#spans[name];
      const startMs = wallMs - (wallMs % stepMs);
      const held = span.get(startMs) ?? NONE;
      span.set(startMs, {
        bytes: held.bytes + bytes,
        circuits: held.circuits + circuits,
        refusals: held.refusals + refusals,
      });
      // Evict by insertion order and not by age, so that a brief jump of the clock does not erase the history.
      for (const oldest of span.keys()) if (span.size > 2 * steps) span.delete(oldest);
    }
  }

  /** Returns every step that starts from `fromMs` and before `toMs`, empty ones too. */
  steps(name: Span, fromMs: number, toMs: number): Step[] {
    const { stepMs } = SPANS[name];
    const steps: Step[] = [];
    for (let startMs = Math.ceil(fromMs / stepMs) * stepMs; startMs < toMs; startMs += stepMs)
      steps.push({ startMs, ...(this.#spans[name].get(startMs) ?? NONE) });
    return steps;
  }

  encode(): string {
    const rows = (name: Span) =>
      [...this.#spans[name]].map(([startMs, { bytes, circuits, refusals }]) => [
        startMs,
        bytes,
        circuits,
        refusals,
      ]);
    const spans = Object.fromEntries(SPAN_NAMES.map((name) => [name, rows(name)]));
    return `${JSON.stringify({ version: FORMAT_VERSION, ...spans })}\n`;
  }

  /** Throws if the text is damaged. */
  static decode(text: string): History {
    const stored = (JSON.parse(text) ?? {}) as Record<string, unknown>;
    if (stored.version !== FORMAT_VERSION) throw new Error(`its version is not ${FORMAT_VERSION}`);
    const history = new History();
    for (const name of SPAN_NAMES) {
      const rows = stored[name];
      if (!Array.isArray(rows) || !rows.every(isRow)) throw new Error(`its ${name} is invalid`);
      for (const [startMs, bytes, circuits, refusals] of rows)
        history.#spans[name].set(startMs, { bytes, circuits, refusals });
    }
    return history;
  }
}

const isRow = (row: unknown): row is [number, number, number, number] =>
  Array.isArray(row) &&
  row.length === 4 &&
  row.every((value) => Number.isSafeInteger(value) && value >= 0);

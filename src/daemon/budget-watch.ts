import type { Budget } from '../relay/budget.js';
import { HOUR_MS, every, type Clock, type Timer } from '../util/clock.js';
import type { Problems } from '../util/problems.js';
import { dateTime, size } from '../util/text.js';
import type { BudgetStatus } from '../admin/protocol.js';
import { RecentUse } from './recent-use.js';

const REVIEW_MS = 1000;
const WARN_SHARE = 0.8;
/** Until this much is used, one burst could make the forecast wrong. */
const FORECAST_SHARE = 0.1;
/** Pacing goes on and off as usage nears its threshold, so its end is reported only after this long. */
const PACING_QUIET_MS = 60_000;

const RAISE = 'If your provider allows more, raise relay_monthly_bytes and reload.';
const LOW = { code: 'budget-low', text: 'over 80% of relay_monthly_bytes is used', cure: RAISE };
const SHORT = {
  code: 'budget-short',
  text: 'at this pace, relay_monthly_bytes will not last',
  cure: `See who uses it, with "admin top". ${RAISE}`,
};
const SPENT = { code: 'budget-spent', text: 'relay_monthly_bytes is spent: relaying stops' };
const RESERVE_SPENT = {
  ...SPENT,
  text: 'relay_monthly_bytes and its reserve are spent: nothing is served',
};
const PACED = {
  code: 'budget-paced',
  text: 'traffic is paced, so that the budget lasts',
  cure: `See who uses it, with "admin top". ${RAISE}`,
};

/** Starts each new period, forecasts its use, and reports a budget that runs low. */
export class BudgetWatch {
  readonly #clock: Clock;
  readonly #budget: Budget;
  readonly #problems: Problems;
  readonly #reviews: Timer;
  readonly #recent: RecentUse;
  /** The budget's pace, in bytes per second, for as long as pacing is reported. */
  #pace: number | null = null;
  #pacedUntilMs = 0;

  constructor(
    clock: Clock,
    budget: Budget,
    problems: Problems,
    recent = new RecentUse(clock, budget),
  ) {
    this.#recent = recent;
    this.#clock = clock;
    this.#budget = budget;
    this.#problems = problems;
    this.#reviews = every(clock, REVIEW_MS, () => this.#review());
    this.#review();
  }

  get summary(): BudgetStatus {
    const { usedBytes, limitBytes, leftBytes, period, hasPacing } = this.#budget;
    const wallMs = this.#clock.wallMs();
    const bytesPerMs = this.#bytesPerMs;
    const expectedBytes = usedBytes + Math.round(bytesPerMs * (period.endMs - wallMs));
    const runsOut = leftBytes > 0 && limitBytes > 0 && expectedBytes > limitBytes;
    return {
      usedBytes,
      limitBytes,
      expectedBytes,
      startsAt: new Date(period.startMs).toISOString(),
      resetsAt: new Date(period.endMs).toISOString(),
      runsOutAt: runsOut ? new Date(wallMs + leftBytes / bytesPerMs).toISOString() : null,
      hasPacing,
      pacedBytesPerSecond: this.#pace,
    };
  }

  /** Call it when the settings or the count have been changed. */
  reload(): void {
    this.#pacedUntilMs = 0;
    this.#review();
  }

  stop(): void {
    this.#reviews.cancel();
  }

  /** The higher of the period's average rate and the last day's. Each is taken over at least an hour. */
  get #bytesPerMs(): number {
    const { usedBytes, period } = this.#budget;
    const periodMs = Math.max(HOUR_MS, this.#clock.wallMs() - period.startMs);
    return Math.max(usedBytes / periodMs, this.#recent.bytesPerMs);
  }

  #review(): void {
    this.#budget.update();
    this.#reportLevel();
    this.#reportPacing(this.#clock.monotonicMs());
    this.#reportOutlook();
  }

  /** Warns if the budget is forecast to run out early. A paced budget cannot, so it gets no warning. */
  #reportOutlook(): void {
    const { runsOutAt, usedBytes, limitBytes } = this.summary;
    const isTooEarly = usedBytes < FORECAST_SHARE * limitBytes;
    if (runsOutAt === null || isTooEarly || this.#budget.hasPacing) this.#problems.clear(SHORT);
    else this.#problems.raise({ ...SHORT, cause: `it runs out on ${dateTime(runsOutAt)}` });
  }

  #reportLevel(): void {
    const { month, usedBytes, limitBytes, leftBytes, period } = this.#budget;
    const details = { month, usedBytes };
    if (leftBytes === 0) {
      const spent = this.#budget.isExhausted ? RESERVE_SPENT : SPENT;
      const cure = `It comes back on ${dateTime(period.endMs)}. ${RAISE}`;
      this.#problems.clear(LOW);
      this.#problems.raise({ ...spent, cause: `it is ${size(limitBytes)}`, cure }, details);
      return;
    }
    this.#problems.clear(SPENT, 'there is budget again: relaying resumes', details);
    if (usedBytes >= WARN_SHARE * (usedBytes + leftBytes)) this.#problems.raise(LOW, details);
    else this.#problems.clear(LOW);
  }

  #reportPacing(nowMs: number): void {
    const { pace, month, usedBytes, leftBytes } = this.#budget;
    // The reserve is paced too, but the `budget-spent` problem already covers that.
    if (leftBytes === 0) {
      this.#pace = null;
      this.#problems.clear(PACED);
    } else if (pace < Infinity) {
      const cause = `all traffic together is held to ${size(pace)}/s`;
      this.#pace = pace;
      this.#pacedUntilMs = nowMs + PACING_QUIET_MS;
      this.#problems.raise(
        { ...PACED, cause },
        { month, usedBytes, bytesPerSecond: Math.round(pace) },
      );
    } else if (nowMs >= this.#pacedUntilMs) {
      this.#pace = null;
      this.#problems.clear(PACED, 'traffic is no longer paced', { month, usedBytes });
    }
  }
}

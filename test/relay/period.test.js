import fc from 'fast-check';
import t from 'tap';
import { BudgetWatch } from '#dist/daemon/budget-watch.js';
import { Budget } from '#dist/relay/budget.js';
import { periodAt } from '#dist/relay/period.js';
import { Problems } from '#dist/util/problems.js';
import { FakeClock } from '../support/fake-clock.js';
import { memoryLog, settingsWith } from '../support/in-process.js';

const DAY_MS = 86_400_000;
const dayOf = (ms) => new Date(ms).toISOString().slice(0, 10);

function clockAt(date) {
  const clock = new FakeClock();
  clock.advance(Date.parse(date) - clock.wallMs());
  return clock;
}

t.test("a period runs from reset day to reset day, or a short month's last", async (t) => {
  for (const [date, resetDay, start, end] of [
    ['2031-01-14T23:59:59Z', 15, '2030-12-15', '2031-01-15'],
    ['2031-01-15', 15, '2031-01-15', '2031-02-15'],
    ['2031-02-27', 31, '2031-01-31', '2031-02-28'],
    ['2031-02-28', 31, '2031-02-28', '2031-03-31'],
    ['2032-02-29', 30, '2032-02-29', '2032-03-30'],
  ]) {
    const { startMs, endMs } = periodAt(Date.parse(date), resetDay);
    t.strictSame([dayOf(startMs), dayOf(endMs)], [start, end]);
  }
});

t.test('a new reset day never lowers the count, and the next period starts empty', async (t) => {
  const day = fc.integer({ min: 1, max: 31 });
  const property = fc.property(
    fc.nat(400),
    fc.array(fc.tuple(day, fc.boolean()), { maxLength: 4 }),
    (days, changes) => {
      const clock = clockAt('2031-01-01T12:00:00Z');
      const settings = settingsWith({});
      let budget = new Budget(clock, settings, {});
      budget.spend(5);
      clock.advance(days * DAY_MS);
      budget.setUsed(900);
      for (const [resetDay, restarts] of changes) {
        settings.budget_reset_day = resetDay;
        if (restarts) budget = new Budget(clock, settings, budget.usage, budget.resetDay);
        budget.update();
        if (budget.usedBytes !== 900) return false;
      }
      clock.advance(budget.period.endMs - clock.wallMs());
      budget.update();
      return budget.usedBytes === 0;
    },
  );
  t.doesNotThrow(() => fc.assert(property, { seed: 14, numRuns: 500 }));
});

t.test('after a stop, an old count is kept only if its period overlaps the new one', async (t) => {
  const usedAt = (date) =>
    new Budget(clockAt(date), settingsWith({ budget_reset_day: 15 }), { '2031-01': 900 }).usedBytes;
  t.strictSame([usedAt('2031-02-02'), usedAt('2031-02-15')], [900, 0]);
});

t.test('the forecast goes by the period, or by the last day if that was busier', async (t) => {
  const clock = clockAt('2031-04-10');
  const budget = new Budget(clock, settingsWith({ relay_monthly_bytes: 1e9 }), { '2031-04': 90e6 });
  const watch = new BudgetWatch(clock, budget, new Problems(memoryLog().log));
  t.match(watch.summary, { expectedBytes: 300e6, runsOutAt: null, resetsAt: '2031-05-01' });
  budget.spend(91e6);
  clock.advance(DAY_MS);
  t.match(watch.summary, { expectedBytes: 181e6 + 20 * 91e6, runsOutAt: '2031-04-20' });
  clock.advance(2 * DAY_MS);
  t.match(watch.summary, { runsOutAt: null });
});

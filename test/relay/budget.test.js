import t from 'tap';
import { Budget } from '#dist/relay/budget.js';
import { FakeClock } from '../support/fake-clock.js';
import { settingsWith, startOnFakeClock } from '../support/in-process.js';

const DAY_MS = 86_400_000;

t.test('a spent budget returns at midnight UTC on the first', async (t) => {
  const clock = new FakeClock(Date.UTC(2030, 11, 31, 23, 59, 50));
  const { net, ns, id, lines, relay } = await startOnFakeClock(
    t,
    { relay_monthly_bytes: 15_000 },
    clock,
  );
  const { host, caller } = await net.circuit();
  const leftBytes = relay.budget.leftBytes;
  caller.write(Buffer.alloc(15_000));
  const unusedBytes = leftBytes - (await host.rest()).length;
  t.ok(unusedBytes >= 0 && unusedBytes < 1500, `${unusedBytes} bytes went on framing`);
  clock.advance(9000);
  t.equal((await net.reserve(ns, id)).grant.reason, 'budget-exhausted');
  clock.advance(1000);
  t.equal((await net.reserve(ns, id)).grant.accepted, true);
  t.match(lines.slice(-1), [{ month: '2031-01', usedBytes: 0 }]);
});

t.test('changing the clock does not reset the budget', async (t) => {
  for (const stepMs of [-400 * DAY_MS, 400 * DAY_MS]) {
    const clock = new FakeClock();
    const budget = new Budget(clock, settingsWith({ relay_monthly_bytes: 100 }), { '2030-01': 60 });
    clock.stepWall(stepMs);
    budget.update();
    if (stepMs < 0) t.equal(budget.leftBytes, 40);
    clock.stepWall(-stepMs);
    t.equal(
      new Budget(clock, settingsWith({ relay_monthly_bytes: 100 }), budget.usage).leftBytes,
      40,
    );
  }
});

t.test('bytes relayed while the clock is wrong count once it is right again', async (t) => {
  const clock = new FakeClock();
  const budget = new Budget(clock, settingsWith({ relay_monthly_bytes: 1000 }), { '2030-01': 100 });
  for (const stepMs of [-400 * DAY_MS, 400 * DAY_MS]) {
    clock.stepWall(stepMs);
    budget.update();
    budget.spend(300);
  }
  t.equal(budget.usedBytes, 700);
  clock.advance(20 * DAY_MS);
  budget.update();
  t.equal(budget.usedBytes, 0);
});

t.test('the latest twelve months are kept', async (t) => {
  const clock = new FakeClock();
  const budget = new Budget(clock, settingsWith({ relay_monthly_bytes: 0 }), {});
  for (let i = 0; i < 13; i++) {
    clock.advance(31 * DAY_MS);
    budget.update();
  }
  const months = Object.keys(budget.usage);
  t.match(months, { length: 12, 0: '2030-03', 11: '2031-02' });
});

t.test('a month that a wrong clock has visited starts from its own count', async (t) => {
  const clock = new FakeClock();
  const budget = new Budget(clock, settingsWith({ relay_monthly_bytes: 0 }), {
    '2030-02': 5,
    '2030-01': 900,
  });
  clock.advance(20 * DAY_MS);
  budget.update();
  t.equal(budget.usedBytes, 5);
});

const JUNE = Date.UTC(2030, 5, 1);

function budgetAt(days, usedBytes, changes) {
  const clock = new FakeClock(JUNE + days * DAY_MS);
  const settings = settingsWith({ relay_monthly_bytes: 300e9, ...changes });
  return { clock, budget: new Budget(clock, settings, { '2030-06': usedBytes }) };
}

t.test('the line runs from a tenth of the budget to all of it', async (t) => {
  for (const [days, lineBytes] of [
    [0, 30e9],
    [15, 165e9],
    [29, 291e9],
  ]) {
    t.equal(budgetAt(days, lineBytes - 1).budget.pace, Infinity);
    const pace = (300e9 - lineBytes - 1) / ((30 - days) * 86_400);
    t.equal(Math.round(budgetAt(days, lineBytes + 1).budget.pace), Math.round(pace));
  }
});

t.test('a budget under 10 GB is not paced, and nor is one with pacing off', async (t) => {
  t.equal(budgetAt(1, 9e9, { relay_monthly_bytes: 10e9 - 1 }).budget.pace, Infinity);
  t.ok(budgetAt(1, 9e9, { relay_monthly_bytes: 10e9 }).budget.pace < Infinity);
  t.equal(budgetAt(1, 299e9, { budget_pacing: false }).budget.pace, Infinity);
  t.equal(budgetAt(1, 305e9, { budget_pacing: false }).budget.pace, Infinity);
});

t.test('the reserve is 2% and at least 100 MB: a tenth at once, and the rest paced', async (t) => {
  const { clock, budget } = budgetAt(20, 300e9);
  t.equal(budget.leftWithReserveBytes, 6e9);
  budget.spend(600e6 - 1);
  t.equal(budget.pace, Infinity);
  budget.spend(1);
  budget.update();
  t.equal(budget.pace, 5.4e9 / (10 * 86_400));
  clock.advance(5 * DAY_MS);
  budget.spend(2.7e9 - 1);
  budget.update();
  t.equal(budget.pace, Infinity);
  t.equal(budgetAt(20, 1000, { relay_monthly_bytes: 1000 }).budget.leftWithReserveBytes, 100e6);
});

t.test('a clock that visits a spent month leaves both counts as they were', async (t) => {
  const usage = { '2029-12': 1000, '2030-01': 100 };
  const settings = settingsWith({ relay_monthly_bytes: 1000 });
  for (const restarts of [false, true]) {
    const clock = new FakeClock();
    let budget = new Budget(clock, settings, usage);
    for (const stepMs of [-30 * DAY_MS, 30 * DAY_MS]) {
      clock.stepWall(stepMs);
      if (restarts) budget = new Budget(clock, settings, budget.usage);
      else budget.update();
    }
    t.strictSame(budget.usage, usage);
  }
});

t.test("a clock that visits a quiet month does not copy this month's count into it", async (t) => {
  const clock = new FakeClock();
  const budget = new Budget(clock, settingsWith(), { '2029-12': 7, '2030-01': 900 });
  for (const stepMs of [-30 * DAY_MS, 30 * DAY_MS, 30 * DAY_MS, -30 * DAY_MS]) {
    clock.stepWall(stepMs);
    budget.update();
  }
  t.same(budget.usage, { '2029-12': 7, '2030-01': 900, '2030-02': 0 });
});

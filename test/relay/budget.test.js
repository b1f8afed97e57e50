import t from 'tap';
import { Budget } from '#dist/relay/budget.js';
import { FakeClock } from '../support/fake-clock.js';
import { startOnFakeClock } from '../support/in-process.js';
import { sleep, until } from '../support/wait.js';

const DAY_MS = 86_400_000;

t.test('a spent budget returns at midnight UTC on the first', async (t) => {
  const clock = new FakeClock(Date.UTC(2030, 11, 31, 23, 59, 50));
  const { net, ns, id, lines } = await startOnFakeClock(t, { relay_monthly_bytes: 5 }, clock);
  const { host, caller } = await net.circuit();
  caller.write('0123456789');
  t.equal(`${await host.rest()}`, '01234');
  clock.advance(9000);
  t.equal((await net.reserve(ns, id)).grant.reason, 'budget-exhausted');
  clock.advance(1000);
  t.equal((await net.reserve(ns, id)).grant.accepted, true);
  t.match(lines.slice(-1), [{ month: '2031-01', usedBytes: 0 }]);
});

t.test('changing the clock does not reset the budget', async (t) => {
  for (const stepMs of [-400 * DAY_MS, 400 * DAY_MS]) {
    const clock = new FakeClock();
    const budget = new Budget(clock, { relay_monthly_bytes: 100 }, { '2030-01': 60 });
    clock.stepWall(stepMs);
    budget.followCalendar();
    if (stepMs < 0) t.equal(budget.leftBytes, 40);
    clock.stepWall(-stepMs);
    t.equal(new Budget(clock, { relay_monthly_bytes: 100 }, budget.usage).leftBytes, 40);
  }
});

/** Moves the clock in the shaper's own steps, and lets the sockets catch up after each. */
async function pass(clock, ms) {
  for (let left = ms; left > 0; left -= 10) {
    clock.advance(10);
    await sleep(1);
  }
  await sleep(50);
}

t.test('a circuit keeps to its rate, both directions together, and loses nothing', async (t) => {
  const { net, clock, relay } = await startOnFakeClock(t, { circuit_bytes_per_second: 20_000 });
  const { host, caller } = await net.circuit();
  const { traffic } = relay.circuits;
  for (const wire of [host, caller]) wire.socket.end(Buffer.alloc(30_000, 7));
  await until(() => traffic.toHost + traffic.toCaller > 0);
  await pass(clock, 2000);
  const sum = traffic.toHost + traffic.toCaller;
  t.ok(sum > 40_000 && sum <= 45_000, `${sum} bytes: two seconds' worth and the burst`);
  t.ok(Math.min(traffic.toHost, traffic.toCaller) > 18_000, 'neither direction starves');
  await pass(clock, 1000);
  for (const wire of [host, caller]) t.same(await wire.rest(), Buffer.alloc(30_000, 7));
});

t.test("bulk circuits share the relay's rate, and a chatty one gets through", async (t) => {
  const { net, clock } = await startOnFakeClock(t, { relay_bytes_per_second: 400_000 });
  const [chatty, ...bulk] = await Promise.all([0, 1, 2].map(() => net.circuit()));
  for (const { caller } of bulk) caller.write(Buffer.alloc(4 << 20));
  await pass(clock, 100);
  const before = bulk.map(({ host }) => host.buffered);
  for (let i = 0; i < 10; i++) {
    chatty.caller.write('ping');
    await sleep(20);
    await pass(clock, 30);
    t.equal(chatty.host.buffered, 4 * (i + 1));
  }
  await pass(clock, 700);
  const gained = bulk.map(({ host }, i) => host.buffered - before[i]);
  t.ok(
    gained.every((bytes) => bytes > 180_000 && bytes < 220_000),
    `${gained}`,
  );
});

t.test('waiting for the shaper is not idleness', async (t) => {
  const settings = { relay_bytes_per_second: 1, circuit_idle_timeout_seconds: 1 };
  const { net, clock, relay } = await startOnFakeClock(t, settings);
  const circuits = await Promise.all([0, 1, 2, 3].map(() => net.circuit()));
  for (const { caller } of circuits) caller.write('slow going');
  await sleep(100);
  clock.advance(20_000);
  t.equal(relay.circuits.size, 4);
});

t.test('what the shaper holds still arrives after its sender is lost', async (t) => {
  const { net, clock, server, activity } = await startOnFakeClock(t, {
    circuit_bytes_per_second: 20_000,
  });
  const { host, caller } = await net.circuit();
  for (const piece of [15_000, 5000]) {
    caller.write(Buffer.alloc(piece, 1));
    await sleep(50);
  }
  caller.close();
  // The daemon notices that the caller is gone only when it writes to it.
  await until(() => {
    host.write('.');
    clock.advance(10);
    return server.connections === 1;
  });
  await pass(clock, 1000);
  t.same(await host.rest(), Buffer.alloc(20_000, 1));
  t.equal(activity.circuitEnds.error, 1);
});

t.test('bytes relayed while the clock is wrong count once it is right again', async (t) => {
  const clock = new FakeClock();
  const budget = new Budget(clock, { relay_monthly_bytes: 1000 }, { '2030-01': 100 });
  for (const stepMs of [-400 * DAY_MS, 400 * DAY_MS]) {
    clock.stepWall(stepMs);
    budget.followCalendar();
    budget.spend(300);
  }
  t.equal(budget.usedBytes, 700);
  clock.advance(20 * DAY_MS);
  budget.followCalendar();
  t.equal(budget.usedBytes, 0);
});

t.test('the latest twelve months are kept', async (t) => {
  const clock = new FakeClock();
  const budget = new Budget(clock, { relay_monthly_bytes: 0 }, {});
  for (let i = 0; i < 13; i++) {
    clock.advance(31 * DAY_MS);
    budget.followCalendar();
  }
  const months = Object.keys(budget.usage);
  t.match(months, { length: 12, 0: '2030-03', 11: '2031-02' });
});

t.test('a month that a wrong clock has visited starts from its own count', async (t) => {
  const clock = new FakeClock();
  const budget = new Budget(clock, { relay_monthly_bytes: 0 }, { '2030-02': 5, '2030-01': 900 });
  clock.advance(20 * DAY_MS);
  budget.followCalendar();
  t.equal(budget.usedBytes, 5);
});

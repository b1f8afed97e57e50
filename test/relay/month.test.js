// A month on the fake clock, with the real budget, meters, shaper and reply rules, and no sockets.
import t from 'tap';
import { PacketMeter } from '#dist/net/packet-meter.js';
import { BilledSender } from '#dist/relay/billed-sender.js';
import { Budget } from '#dist/relay/budget.js';
import { Relay } from '#dist/relay/relay.js';
import { Quotas } from '#dist/server/quotas.js';
import { Replies } from '#dist/server/replies.js';
import { DAY_MS, every } from '#dist/util/clock.js';
import { FakeClock } from '../support/fake-clock.js';
import { settingsWith } from '../support/in-process.js';
import { seeded } from '../support/script.js';

const BUDGET = 10e9;
const MONTH_MS = 30 * DAY_MS;

function simulate(changes) {
  const clock = new FakeClock(Date.UTC(2030, 5, 1));
  const settings = settingsWith({ relay_monthly_bytes: BUDGET, ...changes });
  const budget = new Budget(clock, settings, {});
  const relay = new Relay(clock, settings, budget, {});
  const replies = new Replies(new Quotas(clock, settings), relay);
  const random = seeded(13);
  const lastDay = { messages: 0, prompt: 0, pages: 0, served: 0 };
  const isLastDay = () => clock.monotonicMs() > MONTH_MS - DAY_MS;
  every(clock, 10_000, () => budget.update());

  const meters = new Map();
  const newMeter = () => new PacketMeter(budget, { bytesRead: 0 }, '192.0.2.1');

  /** Sends on a circuit, and calls `done` once every byte has crossed. */
  function relayBytes(share, bytes, done) {
    if (relay.unavailable) return;
    const { shaper: sharedShaper, billedWeight } = relay.circuits;
    const sender = new BilledSender({ sharedShaper, billedWeight }, share, share, granted);
    const meter = meters.get(share) ?? meters.set(share, newMeter()).get(share);
    const overheadBytes = meter.unpaidWriteBytes;
    meter.unpaidWriteBytes = 0;
    function granted(count) {
      const sent = Math.min(count, budget.leftBytes);
      budget.spend(sent);
      if (sent > 0) meter.wrote(sent);
      if ((bytes -= count) === 0) done();
    }
    granted(sender.request(bytes, overheadBytes));
  }
  function reply(share, bytes) {
    if (budget.isExhausted || !replies.spend(bytes)) return false;
    const meter = newMeter();
    meter.wrote(bytes);
    replies.chargeMetered(share, meter);
    return true;
  }
  const query = (share, bytes) => replies.admit(share, bytes) !== 'quota' && reply(share, bytes);
  function flood(share) {
    for (let i = 0; i < 100 && query(share, 200_000); i++);
    for (let i = 0; i < 200 && !replies.isFlooding(share); i++) {
      replies.charge(share, 1000);
      reply(share, 1000);
    }
  }
  function play(share) {
    const startMs = clock.monotonicMs();
    const counts = isLastDay() ? lastDay : { ...lastDay };
    counts.messages++;
    counts.pages++;
    relayBytes(share, 100 + random(400), () => {
      if (clock.monotonicMs() - startMs <= 1000) counts.prompt++;
    });
    if (query(share, 3300)) counts.served++;
  }

  for (let i = 0; i < 8; i++) {
    const bulk = () => relayBytes(`bulk ${i}`, 1 << 20, () => clock.after(10, bulk));
    clock.after(random(10) * DAY_MS, bulk);
  }
  every(clock, 600_000, () => flood(`flood ${random(3)}`));
  every(clock, 20_000, () => play(`player ${random(50)}`));
  clock.advance(MONTH_MS - 1);
  return { usedBytes: budget.usedBytes, lastDay };
}

t.test(
  'greedy addresses cannot spend the month, and honest players are relayed to its end',
  async (t) => {
    const { usedBytes, lastDay } = simulate();
    t.ok(usedBytes > 0.99 * BUDGET && usedBytes <= 1.02 * BUDGET, `${usedBytes} bytes`);
    // Replies sent on credit can use up the last minutes of the budget.
    t.ok(lastDay.prompt >= 0.99 * lastDay.messages, JSON.stringify(lastDay));
    t.equal(lastDay.served, lastDay.pages);
  },
);

t.test('without pacing they can, but still not past the reserve', async (t) => {
  const { usedBytes, lastDay } = simulate({ budget_pacing: false });
  t.ok(usedBytes > 1.019 * BUDGET && usedBytes <= 1.02 * BUDGET, `${usedBytes} bytes`);
  t.equal(lastDay.prompt, 0);
});

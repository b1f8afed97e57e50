import { PassThrough } from 'node:stream';
import t from 'tap';
import { MemoryGuard } from '#dist/net/memory/guard.js';
import { inResetOrder } from '#dist/net/memory/victims.js';
import { FakeClock } from '../../support/fake-clock.js';

const charge = (share, mib, account = {}) => ({
  share,
  bytes: mib * 2 ** 20,
  account: { isProgressing: false, stalledMs: 0, ...account },
});
const several = (count, ...rest) => Array.from({ length: count }, () => charge(...rest));
const order = (charges, withProgressing) => [
  ...new Set([...inResetOrder(charges, withProgressing)].map(({ share }) => share)),
];
const READING = { isProgressing: true };

t.test('a new or slow download outlasts an address that holds far more, and reads', async (t) => {
  const charges = [
    charge('new', 5),
    charge('slow', 5, { stalledMs: 6000 }),
    ...several(60, 'hog', 4, READING),
  ];
  t.strictSame(order(charges, false), []);
  t.equal(order(charges, true)[0], 'hog');
});

t.test('what is known to be stalled goes before readers, whoever holds those', async (t) => {
  const charges = [
    ...several(30, 'carrier', 4, READING),
    charge('small', 1, { stalledMs: 10_000 }),
    ...several(3, 'medium', 4, { stalledMs: 1500 }),
    ...several(20, 'large', 4),
  ];
  t.strictSame(order(charges, true), ['large', 'medium', 'small', 'carrier']);
});

t.test('many equal downloads that have only just begun get time to show progress', async (t) => {
  const charges = Array.from({ length: 80 }, (_, i) => charge(`${i}`, 4));
  t.strictSame(order(charges, false), []);
});

t.test('bytes that wait in the heap count as stalled from when they came', async (t) => {
  const clock = new FakeClock();
  const account = new MemoryGuard(clock, {}).open({ stream: new PassThrough(), socket: {} }, 'a');
  account.hold(2000);
  clock.advance(100);
  account.hold(3000);
  t.equal(account.stalledMs, 100);
  account.hold(0);
  t.equal(account.stalledMs, 0);
});

import t from 'tap';
import { Sender, Shaper } from '#dist/relay/shaper.js';
import { FakeClock } from '../support/fake-clock.js';

const CHUNK_BYTES = 65_536;

function setUp(rate) {
  const clock = new FakeClock();
  const limit = { rate };
  const shaper = new Shaper(clock, () => limit.rate);
  /** Like a flow, it asks for its next chunk only after the last has gone, and not at once. */
  function bulk(share, receiver) {
    const counter = { bytes: 0 };
    const sender = new Sender(share, granted, receiver);
    function granted(bytes) {
      counter.bytes += bytes;
      if (sender.waitingBytes === 0) clock.after(0, ask);
    }
    const ask = () => granted(shaper.request(sender, CHUNK_BYTES));
    ask();
    return Object.assign(counter, { sender });
  }
  function waitMsFor(share, bytes) {
    const sender = new Sender(share, () => {});
    const startMs = clock.monotonicMs();
    shaper.request(sender, bytes);
    while (sender.waitingBytes > 0) clock.advance(1);
    return clock.monotonicMs() - startMs;
  }
  function ratesOf(counters) {
    clock.advance(2000);
    const before = counters.map(({ bytes }) => bytes);
    clock.advance(20_000);
    return counters.map(({ bytes }, i) => (bytes - before[i]) / 20);
  }
  return { clock, limit, shaper, bulk, waitMsFor, ratesOf };
}

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const isNear = (value, expected) => Math.abs(value / expected - 1) < 0.05;

for (const rate of [40_000, 400_000, 10e6, 100e6]) {
  t.test(`${rate} bytes a second are split by address, and then by sender`, async (t) => {
    const { bulk, ratesOf } = setUp(rate);
    const [light, ...heavy] = ratesOf([bulk('light'), ...times(5, () => bulk('heavy'))]);
    t.ok(isNear(light, rate / 2), `${light}`);
    t.ok(
      heavy.every((each) => isNear(each, rate / 10)),
      `${heavy}`,
    );
  });
}

for (const rate of [40_000, 140_000, 1e6]) {
  t.test(
    `at ${rate} bytes a second, a guest gains nothing by more circuits to a host`,
    async (t) => {
      const { bulk, ratesOf } = setUp(rate);
      const [light] = ratesOf([bulk('host', 'light'), ...times(20, () => bulk('host', 'heavy'))]);
      t.ok(Math.abs(light / rate - 0.5) < 0.05, `${light / rate} of the rate`);
    },
  );
}

t.test('what one address leaves goes to the others', async (t) => {
  const { shaper, bulk, ratesOf } = setUp(400_000);
  const leaving = bulk('a');
  const staying = bulk('b');
  ratesOf([]);
  shaper.cancel(leaving.sender);
  t.ok(isNear(ratesOf([staying])[0], 400_000));
});

t.test('a small message does not wait behind bulk, from other addresses or its own', async (t) => {
  const { clock, bulk, waitMsFor } = setUp(140_000);
  times(30, (i) => bulk(`hog ${i}`));
  times(500, () => bulk('shared'));
  clock.advance(5000);
  t.equal(waitMsFor('light', 200), 0);
  t.equal(waitMsFor('shared', 200), 0);
});

t.test("many new addresses together get less than one second's worth at once", async (t) => {
  const { shaper } = setUp(100_000);
  const granted = times(1000, (i) => shaper.request(new Sender(`${i}`, () => {}), 1400));
  t.ok(granted.reduce((sum, bytes) => sum + bytes) <= 50_000);
});

t.test('an address gains nothing by pausing between its requests', async (t) => {
  const { clock, shaper, bulk } = setUp(40_000);
  const steady = bulk('steady');
  let bursts = 0;
  const sender = new Sender('bursty', (bytes) => (bursts += bytes));
  for (let ms = 0; ms < 60_000; ms++) {
    if (sender.waitingBytes === 0) bursts += shaper.request(sender, 700);
    clock.advance(1);
  }
  t.ok(isNear(bursts, steady.bytes), `${bursts} and ${steady.bytes}`);
});

t.test('lifting the limit releases all that waits', async (t) => {
  const { clock, limit, shaper } = setUp(1);
  const sender = new Sender('a', () => {});
  shaper.request(sender, CHUNK_BYTES);
  limit.rate = Infinity;
  clock.advance(1000);
  t.equal(sender.waitingBytes, 0);
});

t.test("a debt is paid off out of its address's share", async (t) => {
  const { clock, shaper, bulk } = setUp(100_000);
  bulk('other');
  shaper.addDebt('debtor', 500_000);
  t.ok(isNear(shaper.payOffMs('debtor', 0), 10_000));
  clock.advance(5000);
  t.ok(isNear(shaper.payOffMs('debtor', 0), 5000));
  clock.advance(5100);
  t.equal(shaper.payOffMs('debtor', 0), 0);
});

t.test(
  "a stream of small messages takes no more than its share, of the rate or of its address's",
  async (t) => {
    const { clock, shaper, bulk } = setUp(40_000);
    const other = bulk('other');
    const sibling = bulk('mixed');
    let small = 0;
    const sender = new Sender('mixed', (bytes) => (small += bytes));
    for (let ms = 0; ms < 100_000; ms++) {
      if (sender.waitingBytes === 0) small += shaper.request(sender, 100);
      clock.advance(1);
    }
    t.ok(isNear(other.bytes, 2e6), `${other.bytes}`);
    t.ok(isNear(small, 1e6) && isNear(sibling.bytes, 1e6), `${small} and ${sibling.bytes}`);
  },
);

import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { addressOf } from '#dist/net/address.js';
import { ConnectionLimiter } from '#dist/net/connection-limiter.js';
import { chargesOf, inResetOrder } from '#dist/net/memory/victims.js';
import { Shares, shareKeyOf } from '#dist/net/shares.js';

t.test('a share belongs to an IPv4 address, or to an IPv6 /48', async (t) => {
  const keyOf = (ip) => shareKeyOf(addressOf(ip));
  t.equal(keyOf('192.0.2.1'), '192.0.2.1');
  t.equal(keyOf('2001:db8:1:ffff::1'), '2001:db8:1::/48');
  t.equal(keyOf('2001:db8:2::1'), '2001:db8:2::/48');
});

t.test('the largest share is known through any changes', async (t) => {
  const changes = fc.array(fc.tuple(fc.nat(8), fc.nat(200)), { size: 'large' });
  const property = fc.property(changes, (steps) => {
    const shares = new Shares(() => undefined);
    const amounts = Array(9).fill(0);
    for (const [key, amount] of steps) {
      shares.add(`${key}`, amount - amounts[key]);
      amounts[key] = amount;
      const most = Math.max(...amounts);
      assert.equal(shares.largest?.amount, most > 64 ? most : undefined);
      assert.equal([...shares.all()].length, amounts.filter(Boolean).length);
    }
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 11 }));
});

t.test(
  "an address pays only if it holds more than 64, and more than the newcomer's would",
  async (t) => {
    const shares = new Shares(() => undefined);
    shares.add('heavy', 64);
    t.equal(shares.toDisplace('new'), undefined);
    shares.add('heavy', 1);
    t.equal(shares.toDisplace('new').key, 'heavy');
    t.equal(shares.toDisplace('heavy'), undefined);
    shares.add('rival', 63);
    t.equal(shares.toDisplace('rival').key, 'heavy');
    shares.add('rival', 1);
    t.equal(shares.toDisplace('rival'), undefined);
  },
);

t.test('connections are displaced by rank, oldest first', async (t) => {
  const limiter = new ConnectionLimiter();
  const displaced = [];
  const ranks = [...Array(65).fill(2), 1, 0, 1, 0];
  for (const [i, rank] of ranks.entries()) {
    limiter.charge({ rank, displace: () => displaced.push(i) }, { address: 'a', share: 'a' });
  }
  while (limiter.makeRoom('new', 0));
  t.strictSame(displaced, [66, 68, 65, 67, 0]);
});

const MIB = 1 << 20;
const resetOrder = (accounts, withProgressing) =>
  [
    ...inResetOrder(
      accounts.flatMap((each) => chargesOf(each, true)),
      withProgressing,
    ),
  ].map(({ account }) => account.name);
const account = (name, share, sendBytes, rest) => ({
  name,
  share,
  sendBytes,
  heapBytes: 0,
  receiveBytes: 0,
  stalledMs: 10_000,
  ...rest,
});

t.test(
  'sockets are reset by address, fullest first; light users and moving readers go last',
  async (t) => {
    const accounts = [
      account('light', 'c', 2000),
      account('moving', 'b', 50 * MIB, { isProgressing: true }),
      account('single', 'b', 6 * MIB),
      account('small', 'a', 3 * MIB),
      account('large', 'a', 4 * MIB),
    ];
    t.strictSame(resetOrder(accounts, false), ['large', 'single', 'small']);
    t.strictSame(resetOrder(accounts, true), ['large', 'single', 'small', 'moving', 'light']);
  },
);

t.test('behind a shaper the sender pays, and otherwise the peer that does not read', async (t) => {
  const waiting = { heapBytes: 10, receiveBytes: 100, source: { share: 'sender' } };
  const payers = (sourcePays) =>
    chargesOf(account('', 'reader', 1000, { ...waiting, sourcePays }), true).map(
      ({ share, bytes }) => [share, bytes],
    );
  t.strictSame(payers(false), [['reader', 1110]]);
  t.strictSame(payers(true), [
    ['reader', 1000],
    ['sender', 110],
  ]);
});

import fc from 'fast-check';
import t from 'tap';
import { addressOf, canonicalIp } from '#dist/base/address.js';
import { systemClock } from '#dist/base/clock.js';
import { Deadlines, UNSCHEDULED } from '#dist/base/deadlines.js';
import { ExpiringMap } from '#dist/base/expiring-map.js';
import { Roster } from '#dist/directory/roster.js';
import { FakeClock } from '../support/fake-clock.js';

t.test('deadlines fire once, at their time, however they are moved and removed', async (t) => {
  const steps = fc.array(fc.tuple(fc.nat(30), fc.option(fc.nat(1000))), { size: 'large' });
  const fires = fc.property(steps, (changes) => {
    const [clock, expected, fired] = [new FakeClock(), new Map(), new Map()];
    const items = Array.from({ length: 31 }, () => ({ dueMs: 0, slot: UNSCHEDULED }));
    const deadlines = new Deadlines(clock, (item) => fired.set(item, clock.monotonicMs()));
    for (const [index, dueMs] of changes) {
      for (const table of [deadlines, expected]) {
        if (dueMs === null) table.delete(items[index]);
        else table.set(items[index], dueMs);
      }
    }
    clock.advance(1000);
    return deadlines.size === 0 && items.every((item) => fired.get(item) === expected.get(item));
  });
  t.doesNotThrow(() => fc.assert(fires, { seed: 2 }));
});

t.test('a full expiring map drops its oldest entry', async (t) => {
  const clock = new FakeClock();
  const map = new ExpiringMap(clock, () => 2);
  for (const key of 'abc') {
    map.set(key, key, 100);
    clock.advance(10);
  }
  t.strictSame(
    [...'abc'].map((key) => map.get(key)),
    [undefined, 'b', 'c'],
  );
  clock.advance(80);
  t.strictSame([map.size, map.get('c')], [1, 'c']);
});

t.test('a roster stays in order across its blocks', async (t) => {
  const roster = new Roster();
  const items = Array.from({ length: 3001 }, (_, i) => ({ id: `${1000 + ((i * 1237) % 3001)}` }));
  items.forEach((item) => roster.add(item));
  const isKept = ({ id }) => id % 3 > 0 && (id < 2000 || id > 2900);
  items.filter((item) => !isKept(item)).forEach((item) => roster.delete(item));
  const kept = items.filter(isKept).sort((a, b) => a.id - b.id);
  t.strictSame(roster.slice(0, 5000), kept);
  t.strictSame(roster.slice(500, 400), kept.slice(500, 900));
  t.ok(items.every((item) => roster.get(item.id) === (isKept(item) ? item : undefined)));
});

t.test('an address is an IPv4 address or an IPv6 /64', async (t) => {
  const of = (ip) => addressOf(canonicalIp(ip));
  t.equal(of('::ffff:192.0.2.1'), '192.0.2.1');
  t.equal(of('2001:db8::1'), of('2001:DB8:0:0:ffff::2'));
  t.not(of('2001:db8::1'), of('2001:db8:0:1::1'));
  t.equal(of('fe80::1%eth0'), 'fe80:0:0:0::/64');
});

t.test('a delay too long for one timer is served in pieces', async (t) => {
  const pending = [];
  const timeouts = t.capture(globalThis, 'setTimeout', (...call) => pending.push(call));
  let ran = false;
  systemClock.after(2 ** 31 + 99, () => (ran = true));
  for (const [run, , ...args] of pending) run(...args);
  timeouts.restore();
  t.strictSame([ran, pending.map(([, delayMs]) => delayMs)], [true, [2 ** 31 - 1, 100]]);
});

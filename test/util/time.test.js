import fc from 'fast-check';
import t from 'tap';
import { systemClock } from '#dist/util/clock.js';
import { Deadlines, UNSCHEDULED } from '#dist/util/deadlines.js';
import { ExpiringMap } from '#dist/util/expiring-map.js';
import { FakeClock } from '../support/fake-clock.js';

t.test('deadlines fire once, at their time, however they are moved and removed', async (t) => {
  const steps = fc.array(fc.tuple(fc.nat(30), fc.option(fc.nat(1000))), { size: 'large' });
  const fires = fc.property(steps, (changes) => {
    const clock = new FakeClock();
    const expected = new Map();
    const fired = new Map();
    const items = Array.from({ length: 31 }, () => ({ dueMs: 0, heapIndex: UNSCHEDULED }));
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

t.test('a delay too long for one timer is served in pieces', async (t) => {
  const pending = [];
  const timeouts = t.capture(globalThis, 'setTimeout', (...call) => pending.push(call));
  let ran = false;
  systemClock.after(2 ** 31 + 99, () => (ran = true));
  for (const [run, , ...args] of pending) run(...args);
  timeouts.restore();
  t.strictSame([ran, pending.map(([, delayMs]) => delayMs)], [true, [2 ** 31 - 1, 100]]);
});

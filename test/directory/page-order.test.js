import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { PageOrder } from '#dist/directory/page-order.js';

/** The rule as it is stated: by rank within the address, and then by id. */
function plainOrder(items) {
  const byId = items.toSorted((a, b) => (a.id < b.id ? -1 : 1));
  const rankOf = (item) => byId.filter(({ key }) => key === item.key).indexOf(item);
  const ranks = new Map(byId.map((item) => [item, rankOf(item)]));
  return byId.toSorted((a, b) => ranks.get(a) - ranks.get(b));
}

t.test('every page is a slice of the plain order, through any adds and deletes', async (t) => {
  // Three heavy addresses of different sizes, and some light ones.
  const key = fc.constantFrom(...'aaaaaaaaabbbbbbcccccdef');
  const steps = fc.array(fc.tuple(fc.nat(3000), key), {
    minLength: 0,
    maxLength: 900,
    size: 'max',
  });
  const property = fc.property(steps, fc.integer({ min: 1, max: 70 }), (changes, pageSize) => {
    const order = new PageOrder();
    const items = new Map();
    for (const [number, key] of changes) {
      const id = `${number}`.padStart(4, '0');
      const held = items.get(id);
      if (held) {
        order.delete(held.key, held);
        items.delete(id);
      } else {
        items.set(id, { id, key });
        order.add(key, items.get(id));
      }
    }
    const expected = plainOrder([...items.values()]);
    for (let offset = 0; offset <= expected.length + 7; offset += 7) {
      assert.deepEqual(order.slice(offset, pageSize), expected.slice(offset, offset + pageSize));
    }
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 12, numRuns: 60 }));
});

import t from 'tap';
import { SortedList } from '#dist/util/sorted-list.js';

t.test('a sorted list stays in order across its blocks', async (t) => {
  const list = new SortedList();
  const items = Array.from({ length: 3001 }, (_, i) => ({ id: `${1000 + ((i * 1237) % 3001)}` }));
  const isKept = ({ id }) => id % 3 > 0 && (id < 2000 || id > 2900);
  for (const item of items) list.add(item);
  for (const item of items) if (!isKept(item)) list.delete(item);
  const kept = items.filter(isKept).sort((a, b) => a.id - b.id);
  t.strictSame(list.slice(0, 5000), kept);
  t.strictSame(list.slice(500, 400), kept.slice(500, 900));
  t.ok(kept.every((item, rank) => list.at(rank) === item && list.rankOf(item.id) === rank));
});

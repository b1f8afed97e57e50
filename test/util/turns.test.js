import t from 'tap';
import { Turns } from '#dist/util/turns.js';

t.test('keys take turns, each in order, and a failed job passes its turn on', async (t) => {
  const [turns, order] = [new Turns(), []];
  const job = (name) => async () => {
    order.push(name);
    if (name === 'a2') throw new Error('it failed');
  };
  const all = ['a1', 'a2', 'a3', 'a4', 'b1', 'b2'].map((name) => turns.run(job(name), name[0]));
  t.strictSame([order, turns.size, turns.waitingFor('a')], [[], 6, 3]);
  await Promise.allSettled(all);
  t.strictSame([order, turns.size], [['a1', 'a2', 'b1', 'a3', 'b2', 'a4'], 0]);
});

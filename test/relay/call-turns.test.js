// A host takes one call for each reservation, so a stranger's waiting calls could use up all its time.
import t from 'tap';
import { startOnFakeClock } from '../support/in-process.js';
import { needs } from '../support/needs.js';
import { STORE, startPool } from '../support/pool.js';
import { newId, newNamespace } from '../support/records.js';
import { sleep, until } from '../support/wait.js';

const GREEDY = '127.0.0.2';
const HONEST = '127.0.0.3';

async function setUp(t) {
  const { net, ns, id, relay, clock } = await startOnFakeClock(t);
  (await net.reserve(ns, id)).close();
  await until(() => relay.reservations.size === 0);
  const addresses = new Map();
  return {
    async call(from, count = 1) {
      const expected = relay.calls.waiting + count;
      for (let i = 0; i < count; i++) {
        const source = newId();
        addresses.set(source, from);
        await net.dial(ns, id, from, source);
      }
      await until(() => relay.calls.waiting === expected);
    },
    /** The host reserves `count` times, `delayMs` apart. Resolves to the addresses of its callers. */
    async answer(count, delayMs) {
      const callers = [];
      while (callers.length < count) {
        clock.advance(delayMs);
        const { source } = await (await net.reserve(ns, id)).next();
        callers.push(addresses.get(source));
      }
      return callers;
    },
  };
}

t.test('63 calls from one address delay another by 2 s', async (t) => {
  const { call, answer } = await setUp(t);
  await call(GREEDY, 63);
  await call(HONEST);
  t.strictSame(await answer(10, 250), [...Array(7).fill(GREEDY), HONEST, GREEDY, GREEDY]);
});

t.test('a host that keeps up gets its calls in order of arrival', async (t) => {
  const { call, answer } = await setUp(t);
  await call(GREEDY, 3);
  await call(HONEST);
  t.strictSame(await answer(4, 499), [GREEDY, GREEDY, GREEDY, HONEST]);
});

t.test('a stream of single calls does not hold back players who share an address', async (t) => {
  const { call, answer } = await setUp(t);
  await call(HONEST, 3);
  await call(GREEDY);
  const callers = [];
  while (callers.length < 5) {
    callers.push(...(await answer(1, 1900)));
    if (callers.at(-1) === GREEDY) await call(GREEDY);
  }
  t.strictSame(callers, [HONEST, GREEDY, HONEST, GREEDY, HONEST]);
});

t.test('in a backlog, addresses get equal turns however many calls each has', async (t) => {
  const { call, answer } = await setUp(t);
  await call(GREEDY, 24);
  await call(HONEST, 3);
  await answer(13, 150);
  t.strictSame(await answer(6, 150), [HONEST, GREEDY, HONEST, GREEDY, HONEST, GREEDY]);
});

t.test('a newcomer goes ahead of addresses that keep calling', async (t) => {
  const { call, answer } = await setUp(t);
  const crowd = Array.from({ length: 30 }, (_, i) => `127.0.1.${i + 1}`);
  for (const from of crowd) await call(from);
  for (const from of await answer(30, 10)) await call(from);
  await call(HONEST);
  t.strictSame(await answer(6, 400), [...crowd.slice(0, 4), HONEST, crowd[4]]);
});

t.test('addresses take turns across the members of a pool', needs(STORE), async (t) => {
  const [near, far] = (await startPool(t, 2)).members;
  async function callers(honestAt) {
    const [ns, id] = [newNamespace(), newId()];
    (await near.reserve(ns, id)).close();
    await sleep(100);
    for (let i = 0; i < 20; i++) (await [near, far][i % 2].dial(ns, id, GREEDY)).write('g');
    await sleep(100);
    for (let i = 0; i < 2; i++) (await honestAt.dial(ns, id, HONEST)).write('h');
    await sleep(2000);
    let heard = '';
    while (heard.length < 5) {
      const host = await near.reserve(ns, id);
      await host.next();
      heard += await host.text(1);
      await sleep(100);
    }
    return heard;
  }
  t.strictSame(await Promise.all([callers(near), callers(far)]), ['ghghg', 'ghghg']);
});

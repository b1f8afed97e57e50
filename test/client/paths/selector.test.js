import { setImmediate as nextTurn } from 'node:timers/promises';
import t from 'tap';
import { PathSelector } from '#dist/client/paths/selector.js';
import { TRANSITIONS } from '#dist/client/paths/states.js';
import { FakeClock } from '../../support/fake-clock.js';

const circuit = (more) => ({ info: { direct: false }, isExpiring: false, bytes: 0, ...more });
const DIRECT = circuit({ info: { direct: true } });

/** A selector whose calls and searches end when the test says so. */
function setUp({ wantsDirect = false } = {}) {
  const clock = new FakeClock();
  const rig = { clock, path: circuit(), calls: [], searches: [] };
  const selector = new PathSelector(clock, {
    path: () => rig.path,
    call: () => new Promise((resolve, reject) => rig.calls.push({ resolve, reject })),
    wantsDirect: () => wantsDirect,
    search() {
      const search = { punches: 0, punch: async () => void search.punches++ };
      search.outcome = new Promise((resolve) => (search.finish = resolve));
      search.end = () => search.finish('failed');
      rig.searches.push(search);
      return search;
    },
  });
  const states = () => nextTurn().then(() => selector.states.join(' '));
  selector.review();
  return Object.assign(rig, {
    selector,
    states,
    moveTo: (path) => states(selector.review((rig.path = path))),
    after: (ms) => states(clock.advance(ms)),
    answerCall: () => states(rig.calls.at(-1).resolve((rig.path = circuit()))),
    failCall: () => states(rig.calls.at(-1).reject(new Error('refused'))),
  });
}

t.test('every state can be reached, and every state but the last can be left', async (t) => {
  const reached = new Set(['checking', 'ready']);
  for (const state of reached)
    for (const next of Object.values(TRANSITIONS[state])) reached.add(next);
  const leavable = Object.keys(TRANSITIONS).filter(
    (state) => Object.keys(TRANSITIONS[state]).length > 0,
  );
  t.strictSame([...reached].sort(), leavable.sort());
  t.strictSame(
    Object.keys(TRANSITIONS).filter((state) => !reached.has(state)),
    ['stopped'],
  );
});

t.test('a lost or expiring path is replaced by one call at a time', async (t) => {
  for (const from of [circuit(), DIRECT]) {
    for (const path of [undefined, circuit({ isExpiring: true })]) {
      const rig = setUp();
      t.equal(await rig.moveTo(from), from === DIRECT ? 'direct ready' : 'relayed ready');
      const search = from === DIRECT ? 'holdingOff' : 'ready';
      t.equal(await rig.moveTo(path), `calling ${search}`);
      t.equal(await rig.moveTo(undefined), `calling ${search}`);
      t.equal(await rig.answerCall(), `settling ${search}`);
      t.equal(await rig.after(250), `relayed ${search}`);
      t.equal(rig.calls.length, 1);
    }
  }
});

t.test('a new circuit is replaced only after 250 ms, or 64 KiB', async (t) => {
  const rig = setUp();
  await rig.moveTo(undefined);
  await rig.answerCall();
  t.equal(await rig.moveTo(undefined), 'settling ready');
  t.equal(await rig.after(249), 'settling ready');
  t.equal(await rig.after(1), 'calling ready');
  await rig.answerCall();
  t.equal(
    await rig.moveTo(Object.assign(rig.path, { isExpiring: true, bytes: 65_535 })),
    'settling ready',
  );
  t.equal(await rig.moveTo(Object.assign(rig.path, { bytes: 65_536 })), 'calling ready');
});

t.test('failed calls back off to 2 s, and a success starts that anew', async (t) => {
  const rig = setUp();
  for (const delaysMs of [[100, 200, 400, 800, 1600, 2000, 2000], [100]]) {
    await rig.moveTo(undefined);
    for (const delayMs of delaysMs) {
      await rig.failCall();
      t.equal(await rig.after(delayMs - 1), 'backingOff ready');
      t.equal(await rig.after(delayMs / 2 + 1), 'calling ready');
    }
    await rig.answerCall();
    await rig.after(250);
  }
});

t.test('a search dials, then punches, and rests for longer after each failure', async (t) => {
  const rig = setUp({ wantsDirect: true });
  for (const restMs of [2000, 30_000, 300_000, 300_000]) {
    t.equal(await rig.after(249), 'relayed dialling');
    t.equal(rig.searches.at(-1).punches, 0);
    t.equal(await rig.after(1), 'relayed punching');
    t.equal(rig.searches.at(-1).punches, 1);
    t.equal(await rig.after(6999), 'relayed punching');
    t.equal(await rig.after(1), 'relayed resting');
    t.equal(await rig.after(restMs - 1), 'relayed resting');
    t.equal(await rig.after(1), 'relayed dialling');
  }
});

t.test('a direct path needs no punch or search, and its loss brings a call', async (t) => {
  const rig = setUp({ wantsDirect: true });
  rig.searches[0].finish('done');
  t.equal(await rig.moveTo(DIRECT), 'direct resting');
  t.equal(await rig.after(600_000), 'direct ready');
  t.match(rig.searches, { length: 1, 0: { punches: 0 } });
  t.equal(await rig.moveTo(undefined), 'calling holdingOff');
});

t.test('a circuit is replaced in the middle of a search', async (t) => {
  const rig = setUp({ wantsDirect: true });
  await rig.after(250);
  t.equal(await rig.moveTo(circuit({ isExpiring: true })), 'calling punching');
  t.equal(await rig.answerCall(), 'settling punching');
  t.equal(rig.searches.length, 1);
});

t.test('a stopped selector begins nothing, and keeps no timer', async (t) => {
  const rig = setUp({ wantsDirect: true });
  await rig.moveTo(undefined);
  rig.selector.stop();
  rig.searches[0].end();
  t.equal(await rig.failCall(), 'stopped stopped');
  t.equal(await rig.moveTo(circuit({ isExpiring: true })), 'stopped stopped');
  t.strictSame([rig.calls.length, rig.searches.length, rig.clock.dueTimes], [1, 1, []]);
});

t.test(
  'after a direct path fails, none is tried for 30 s, and then for twice as long, up to 10 minutes',
  async (t) => {
    const rig = setUp({ wantsDirect: true });
    async function loseAfter(lifeMs) {
      rig.searches.at(-1).finish('done');
      await rig.moveTo(DIRECT);
      await rig.after(lifeMs);
      await rig.moveTo(circuit());
    }
    async function holdsOff(seconds) {
      await rig.states();
      t.equal(await rig.after(1000 * seconds - 1), 'relayed holdingOff');
      t.equal(await rig.after(1), 'relayed dialling');
    }
    for (const seconds of [30, 60, 120]) await holdsOff(seconds, await loseAfter(12_000));
    for (const seconds of [240, 480, 600, 600])
      await holdsOff(seconds, rig.searches.at(-1).finish('directFailed'));
    await holdsOff(30, await loseAfter(600_000));
  },
);

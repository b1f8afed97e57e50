// Which connections are made on the way to a direct path, and which are given up. No socket is opened.
import { setImmediate as nextTurn } from 'node:timers/promises';
import t from 'tap';
import { DirectPort } from '#dist/client/paths/direct-port.js';
import { punch } from '#dist/client/paths/punch.js';
import { Race } from '#dist/client/paths/race.js';
import { FakeClock } from '../../support/fake-clock.js';

const [PUBLIC, PUBLIC_RELAY, PRIVATE] = ['1.2.3.4:1', '5.6.7.8:1', '192.168.1.1:1'];
const FORBIDDEN = ['127.0.0.1:1', '[::1]:1', '169.254.1.1:1', '0.0.0.0:1', '224.0.0.1:1'];

/** A network whose transport only notes what it is asked to dial. */
function recordingNetwork() {
  const dialled = [];
  const transport = { dial: async (route) => void dialled.push(route) };
  return { clock: new FakeClock(), transport, timeoutMs: 5000, dialled };
}

t.test("a host dials only those of a caller's addresses that are allowed", async (t) => {
  const network = recordingNetwork();
  const session = { path: { info: { direct: false, route: PUBLIC_RELAY } }, send() {} };
  const offer = { type: 'addresses', addresses: [...FORBIDDEN, PRIVATE, PUBLIC], mapped: [] };

  await new DirectPort(network, 1, () => {}).answer(session, offer);
  await nextTurn();
  t.strictSame(network.dialled, [PRIVATE, PUBLIC]);
});

t.test('a peer that is seen at a public address punches only to a public one', async (t) => {
  const network = recordingNetwork();
  const mapping = { connection: { conn: { socket: {} } }, observed: '9.8.7.6:1' };

  for (const route of [...FORBIDDEN, PRIVATE, PUBLIC])
    await punch(network, mapping, route, 1000).catch(() => {});
  t.strictSame(network.dialled, [PUBLIC]);
});

/** Adds an attempt that never ends by itself, and returns its signal. */
function addHanging(race) {
  let signal;
  void race.add((given) => new Promise(() => (signal = given)));
  return signal;
}

t.test('the winner of a race is kept, and the other attempts are aborted', async (t) => {
  const race = new Race(new AbortController().signal);
  const loser = addHanging(race);
  await race.add(async (signal) => signal);

  t.equal((await race.winner).aborted, false);
  t.equal(loser.aborted, true);
});

t.test('a race that is stopped aborts its attempts, and has no winner', async (t) => {
  const stopping = new AbortController();
  const race = new Race(stopping.signal);
  const attempt = addHanging(race);
  stopping.abort();

  t.equal(await race.winner, undefined);
  t.equal(attempt.aborted, true);
});

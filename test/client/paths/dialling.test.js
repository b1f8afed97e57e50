// Which connections are made on the way to a direct path, and which are given up. No socket is opened.
import { setImmediate as nextTurn } from 'node:timers/promises';
import t from 'tap';
import { DialPolicy } from '#dist/client/dial-policy.js';
import { Ways } from '#dist/client/relay/ways.js';
import { DirectPort } from '#dist/client/paths/direct-port.js';
import { punch } from '#dist/client/paths/punch.js';
import { Race } from '#dist/util/race.js';
import { parseEndpoint } from '#dist/net/endpoint.js';
import { FakeClock } from '../../support/fake-clock.js';

const [PUBLIC, RELAY_IP, PRIVATE] = ['1.2.3.4:1', '5.6.7.8', '192.168.1.1:1'];
const FORBIDDEN = ['127.0.0.1:1', '[::1]:1', '169.254.1.1:1', '0.0.0.0:1', '224.0.0.1:1'];

/** A network whose transport only notes what it is asked to dial. */
function recordingNetwork() {
  const dialled = [];
  const dial = async (route, { allows }) =>
    allows(parseEndpoint(route).host) && dialled.push(route);
  const clock = new FakeClock();
  return {
    clock,
    transport: { dial },
    policy: new DialPolicy(clock),
    ways: new Ways(clock),
    timeoutMs: 5000,
    dialled,
  };
}

const sessionOf = (id) => ({
  stream: { remote: { id } },
  path: { info: { direct: false, relayIp: RELAY_IP } },
  send() {},
});
const offerOf = (addresses) => ({ type: 'addresses', addresses, mapped: [] });

t.test("a host dials only those of a caller's addresses that are allowed", async (t) => {
  const network = recordingNetwork();
  await new DirectPort(network, 1, () => {}).answer(
    sessionOf('a'),
    offerOf([...FORBIDDEN, PRIVATE, PUBLIC]),
  );
  await nextTurn();
  t.strictSame(network.dialled, [PRIVATE, PUBLIC]);
});

t.test(
  'a caller cannot make a host dial its LAN over and over, under one key or many',
  async (t) => {
    for (const [idOf, most] of [
      [() => 'one', 14],
      [String, 40],
    ]) {
      const network = recordingNetwork();
      const port = new DirectPort(network, 1, () => {});
      for (let n = 0; n < 110; n++)
        await port.answer(sessionOf(idOf(n)), offerOf(Array(12).fill(PRIVATE)));
      t.equal(network.dialled.length, most);
    }
  },
);

t.test('a peer on a public relay punches only to a public address', async (t) => {
  const network = recordingNetwork();
  const mapping = { connection: { conn: { remote: { host: RELAY_IP } } }, local: {} };

  for (const route of [...FORBIDDEN, PRIVATE, PUBLIC])
    await punch(network, mapping, { party: 'a', route }, 1000);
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

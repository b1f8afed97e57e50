import t from 'tap';
import { Pinger } from '#dist/net/transport/pinger.js';
import { FakeClock } from '../../support/fake-clock.js';

function setUp(isPaused = false) {
  const [clock, events] = [new FakeClock(), []];
  const startMs = clock.monotonicMs();
  const note = (what) => () => events.push(`${what} ${(clock.monotonicMs() - startMs) / 1000}`);
  const actions = { ping: note('ping'), dead: note('dead'), isPaused: () => isPaused };
  return { clock, events, pinger: new Pinger(clock, 25_000, actions) };
}

t.test('a connection is pinged after 25 quiet seconds, and given up 20 s later', async (t) => {
  const { clock, events, pinger } = setUp();
  clock.advance(10_000);
  pinger.wrote(10);
  clock.advance(26_000);
  pinger.heard();
  clock.advance(100_000);
  t.strictSame(events, ['ping 35', 'ping 61', 'dead 81']);
});

t.test('a pong that may wait behind data is not expected', async (t) => {
  const [behind, paused] = [setUp(), setUp(true)];
  behind.pinger.wrote(100_000);
  for (const { clock, events } of [behind, paused]) {
    clock.advance(80_000);
    t.strictSame(events, ['ping 25', 'ping 50', 'ping 75']);
  }
});

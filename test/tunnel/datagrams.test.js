// UDP between two multiplexers, over a slow link on a fake clock.
import { randomBytes } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import t from 'tap';
import { TYPE, encodeHeader } from '#dist/tunnel/frames.js';
import { Multiplexer } from '#dist/tunnel/multiplexer.js';
import { portOf } from '#dist/tunnel/services.js';
import { FakeClock } from '../support/fake-clock.js';
import { linkPair, sessionPair } from '../support/slow-stream.js';

const PORT = portOf(53, true);

/** `sockets` are the host's, each with what it has `got`. */
function setUp(bytesPerSecond) {
  const clock = new FakeClock();
  const { sessions } = sessionPair(clock, linkPair(clock, bytesPerSecond, 20));
  const sockets = [];
  const newSocket = () => ({
    got: [],
    isClosed: false,
    send(datagram) {
      this.got.push(Object.assign(datagram, { atMs: clock.monotonicMs() }));
    },
    close() {
      this.isClosed = true;
    },
  });
  const guest = new Multiplexer(clock, sessions[0].stream);
  const dialUdp = async () => sockets[sockets.push(newSocket()) - 1];
  const host = new Multiplexer(clock, sessions[1].stream, { admit: (port) => port, dialUdp });
  async function pass(ms, eachStep, stepMs = 2) {
    for (let left = ms; left > 0; left -= stepMs) {
      eachStep?.();
      clock.advance(stepMs);
      await nextTurn();
    }
  }
  return { clock, guest, host, sockets, pass, open: () => guest.openFlow(newSocket(), PORT) };
}

t.test('a datagram of any size arrives whole, however the stream cuts it', async (t) => {
  const { open, sockets, pass } = setUp(100_000);
  const flow = open();
  const sent = [0, 1, 1176, 1177, 65_507, 0, 9000].map((size) => randomBytes(size));
  for (const datagram of [...sent, Buffer.alloc(65_508)]) {
    flow.read(datagram);
    await pass(200 + datagram.length / 40);
  }
  t.strictSame(sockets[0].got.map(String), sent.map(String));
});

t.test('a flood leaves no backlog, and does not delay another sender', async (t) => {
  const { clock, open, sockets, pass } = setUp(100_000);
  const [game, flood] = [open(), open()];
  const flooding = () => flood.read(Buffer.alloc(1200));
  game.read(Buffer.of(1));
  await pass(4000, flooding);
  const sentMs = clock.monotonicMs();
  game.read(Buffer.of(2));
  await pass(300, flooding);
  const endMs = clock.monotonicMs();
  await pass(3000);
  const [ofGame, ofFlood] = sockets.map(({ got }) => got).sort((a, b) => a.length - b.length);
  t.ok(ofGame[1].atMs - sentMs < 150, `the game waited ${ofGame[1].atMs - sentMs} ms`);
  t.ok(
    ofFlood.at(-1).atMs - endMs < 500,
    `the flood went on for ${ofFlood.at(-1).atMs - endMs} ms`,
  );
});

t.test(
  'a sender lapses after two silent minutes, and the quietest makes room for a new one',
  async (t) => {
    const { open, guest, host, sockets, pass } = setUp(10e6);
    open().read(Buffer.of(1));
    await pass(200);
    for (let i = 0; i < 1024; i++) open().read(Buffer.of(1));
    await pass(1000);
    t.strictSame([sockets.length, sockets.findLastIndex(({ isClosed }) => isClosed)], [1025, 0]);
    await pass(118_000, undefined, 100);
    t.equal(host.sockets, 1024);
    await pass(3000, undefined, 100);
    t.strictSame(
      [guest.sockets, host.sockets, sockets.every(({ isClosed }) => isClosed)],
      [0, 0, true],
    );
  },
);

t.test(
  'a datagram that is too long, or overruns its length, costs only its own flow',
  async (t) => {
    const { guest, sockets, pass } = setUp(10e6);
    const data = (id, text) => [encodeHeader(TYPE.data, id, text.length), Buffer.from(text)];
    guest.sendFirst(...[1, 2, 3].map((id) => encodeHeader(TYPE.open, id, PORT)));
    guest.sendFirst(encodeHeader(TYPE.datagram, 1, 65_508));
    guest.sendFirst(encodeHeader(TYPE.datagram, 2, 1), ...data(2, 'ab'));
    guest.sendFirst(encodeHeader(TYPE.datagram, 3, 2), ...data(3, 'a'), ...data(3, 'b'));
    await pass(300);
    t.strictSame(
      sockets.map(({ isClosed, got }) => [isClosed, `${got}`]),
      [
        [true, ''],
        [true, ''],
        [false, 'ab'],
      ],
    );
  },
);

// Two multiplexers over a slow link, on a fake clock. The local sockets are pipes too.
import { setImmediate as nextTurn } from 'node:timers/promises';
import t from 'tap';
import { Multiplexer } from '#dist/tunnel/multiplexer.js';
import { FakeClock } from '../support/fake-clock.js';
import { servicesOf } from '../support/tunnel.js';
import { newPipe } from '../support/pipe.js';
import { linkPair, sessionPair } from '../support/slow-stream.js';

const BLOCK = Buffer.alloc(65_536);

function newSockets() {
  const ends = newPipe({ queueBytes: 65_536, highWaterMark: 1 });
  return ends.map((end) => Object.assign(end, { resetAndDestroy: () => end.destroy() }));
}

/** The service echoes a connection that starts with `e`, and reads any other. */
function setUp(bytesPerSecond) {
  const clock = new FakeClock();
  const { sessions } = sessionPair(clock, linkPair(clock, bytesPerSecond, 20));
  const served = [];
  const guest = new Multiplexer(clock, sessions[0].stream);
  new Multiplexer(
    clock,
    sessions[1].stream,
    servicesOf(async () => {
      const [near, service] = newSockets();
      served.push(service.once('data', (first) => `${first}` === 'e' && service.pipe(service)));
      return near;
    }),
  );
  function open(first) {
    const [client, far] = newSockets();
    guest.open(far, 1);
    client.write(first);
    return Object.assign(client, { abort: () => far.destroy(new Error('reset')) });
  }
  function upload() {
    const client = open('u');
    client.on('drain', () => client.write(BLOCK)).write(BLOCK);
  }
  async function pass(ms, eachStep) {
    for (let left = ms; left > 0; left -= 2) {
      eachStep?.();
      clock.advance(2);
      await nextTurn();
    }
  }
  async function echoMs(game, eachStep) {
    const [sentMs, before] = [clock.monotonicMs(), game.bytesRead];
    game.resume().write(Buffer.alloc(32));
    while (game.bytesRead < before + 32 && clock.monotonicMs() < sentMs + 5000)
      await pass(2, eachStep);
    return clock.monotonicMs() - sentMs;
  }
  return { stream: sessions[0].stream, served, open, upload, pass, echoMs };
}

t.test('a game goes ahead of eight uploads, which share the rest equally', async (t) => {
  const rig = setUp(250_000);
  const game = rig.open('e');
  for (let i = 0; i < 8; i++) rig.upload();
  await rig.pass(5000);
  for (let i = 0; i < 10; i++) t.ok((await rig.echoMs(game)) < 100);
  const sizes = rig.served
    .map(({ bytesRead }) => bytesRead)
    .sort((a, b) => a - b)
    .slice(1);
  t.ok(sizes[0] > 0.8 * sizes[7] && sizes[0] > 125_000, `${sizes}`);
});

t.test('a new connection goes ahead of those that have sent much', async (t) => {
  const rig = setUp(1_250_000);
  for (let i = 0; i < 8; i++) rig.upload();
  await rig.pass(2000);
  rig.open(Buffer.alloc(30_000));
  await rig.pass(100);
  t.equal(rig.served[8].bytesRead, 30_000);
});

t.test('12,000 aborted connections on a busy stream cost it and a game nothing', async (t) => {
  const rig = setUp(250_000);
  const game = rig.open('e');
  rig.upload();
  await rig.pass(1000);
  let [last, aborted, worstMs] = [[], 0, 0];
  function abortSome() {
    for (const client of last.splice(0, last.length - 20)) client.abort(aborted++);
    for (let i = 0; i < 10; i++) last.push(rig.open(BLOCK.subarray(0, 20_000)));
  }
  while (aborted < 12_000) worstMs = Math.max(worstMs, await rig.echoMs(game, abortSome));
  t.notOk(rig.stream.destroyed);
  t.ok(worstMs < 200, `${worstMs} ms`);
});

t.test('many busy small exchanges do not starve a larger message', async (t) => {
  const rig = setUp(250_000);
  const chatty = Array.from({ length: 60 }, () => rig.open('e'));
  await rig.pass(200);
  for (const client of chatty)
    client.on('data', (chunk) => client.write(chunk)).write(Buffer.alloc(1000));
  await rig.pass(3000);
  rig.open(Buffer.alloc(2000));
  await rig.pass(400);
  t.equal(rig.served[60]?.bytesRead, 2000);
});

import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { FRAME, encodeFrame } from '#dist/client/stream/frames.js';
import { WINDOW_BYTES } from '#dist/client/stream/send-buffer.js';
import { SendWindow } from '#dist/client/stream/send-window.js';
import { Sender } from '#dist/client/stream/sender.js';
import { FakeClock } from '../../support/fake-clock.js';
import { fill, linkPair, measure, pass, sessionPair } from '../../support/slow-stream.js';

const MBIT = 125_000;

function download(bytesPerSecond, roundTripMs, tampers) {
  const clock = new FakeClock();
  const links = linkPair(clock, bytesPerSecond, roundTripMs);
  const pair = sessionPair(clock, links, tampers);
  fill(pair.sessions[0]);
  return { clock, links, ...pair, measure: (ms) => measure(clock, pair.sessions, ms) };
}

/** Fails unless the link is well used, with a short queue. `rate` is the link's, or what 4 MiB in flight allow. */
function check(found, linkRate, roundTripMs, { share = 0.8, moreMs = 0 } = {}) {
  const rate = Math.min(linkRate, (1000 * WINDOW_BYTES) / (roundTripMs + 5));
  // On the slowest links, the queue is a few frames.
  const framesMs = (4000 * Math.min(1400, linkRate / 2)) / linkRate;
  const described = JSON.stringify({ found, linkRate, roundTripMs });
  assert.ok(found.bytesPerSecond >= share * rate, described);
  assert.ok(found.roundTripMs <= 1.5 * roundTripMs + 50 + framesMs + moreMs, described);
}

const logUniform = (least, most) =>
  fc.noBias(fc.nat(1000)).map((n) => Math.round(least * (most / least) ** (n / 1000)));

t.test(
  'from 1 kB/s to 1 Gbit/s and 1 to 600 ms, it fills the link and follows its rate',
  async (t) => {
    const [slowest, fastest] = [1000, 1000 * MBIT];
    async function follows(firstRate, roundTripMs, factor) {
      const rig = download(firstRate, roundTripMs);
      const secondRate = Math.min(fastest, Math.max(slowest, (firstRate * factor) / 100));
      // What was in flight before must drain first.
      let queuedBytes = 16 * 1024;
      for (const rate of [firstRate, secondRate]) {
        for (const link of rig.links) link.bytesPerSecond = rate;
        const turnMs = roundTripMs + 30 + (1000 * Math.min(2800, rate)) / rate;
        await pass(rig.clock, 30 * turnMs + (2000 * queuedBytes) / rate);
        check(await rig.measure(30 * turnMs), rate, roundTripMs);
        queuedBytes = Math.min(WINDOW_BYTES, (1.5 * rate * turnMs) / 1000);
      }
    }
    const links = [logUniform(slowest, fastest), logUniform(1, 600), logUniform(5, 2000)];
    const examples = [slowest, fastest].flatMap((rate) =>
      [1, 600].map((ms) => [rate, ms, rate === slowest ? 1000 : 10]),
    );
    const seed = Number(process.env.SEED ?? 21);
    await t.resolves(
      fc.assert(fc.asyncProperty(...links, follows), {
        seed,
        numRuns: 40,
        examples,
        endOnFailure: true,
      }),
    );
  },
);

t.test('with traffic both ways for minutes, the queue does not creep', async (t) => {
  const rig = download(10 * MBIT, 20);
  await pass(rig.clock, 3700);
  fill(rig.sessions[1]);
  await pass(rig.clock, 120_000);
  const found = await rig.measure(10_000);
  t.doesNotThrow(() => check(found, 10 * MBIT, 20, { moreMs: 40 }));
});

t.test('eight streams on one link share it, and their queue does not creep', async (t) => {
  const rig = download(10 * MBIT, 20);
  const others = [];
  for (let i = 0; i < 7; i++) {
    await pass(rig.clock, 1300);
    others.push(sessionPair(rig.clock, rig.links).sessions);
    fill(others[i][0]);
  }
  await pass(rig.clock, 90_000);
  const found = await rig.measure(20_000);
  t.doesNotThrow(() => check(found, (10 * MBIT) / 8, 20, { share: 0.4, moreMs: 20 }));
});

t.test(
  'beside a flow that keeps a queue of 200 ms, it keeps a share, and then drains its own',
  async (t) => {
    const rig = download(10 * MBIT, 10);
    await pass(rig.clock, 3000);
    let isRivalOn = true;
    const packet = Buffer.alloc(1448);
    const send = () => isRivalOn && rig.links[0].send(packet, send);
    for (let bytes = 0; bytes < 2 * MBIT; bytes += packet.length) send();
    await pass(rig.clock, 4000);
    t.ok((await rig.measure(4000)).bytesPerSecond > 2 * MBIT);
    isRivalOn = false;
    await pass(rig.clock, 20_000);
    const found = await rig.measure(5000);
    t.doesNotThrow(() => check(found, 10 * MBIT, 10));
  },
);

t.test('a link that delivers in bursts is still filled', async (t) => {
  for (const side of [0, 1]) {
    const rig = download(10 * MBIT, 30);
    const { clock } = rig;
    // All that is sent within 120 ms arrives at the end of that time.
    Object.defineProperty(rig.links[side], 'delayMs', {
      get: () => 135 - (clock.monotonicMs() % 120),
    });
    await pass(clock, 10_000);
    const found = await rig.measure(20_000);
    t.doesNotThrow(() => check(found, 10 * MBIT, 150, { moreMs: 60 }));
  }
});

t.test('a peer whose acks are slow, and have no time in them, is kept busy', async (t) => {
  let latest;
  const holdAcks = (chunk) => {
    if (chunk?.[0] !== FRAME.ack) return [chunk];
    latest = encodeFrame(FRAME.ack, chunk.subarray(4, 20));
    return [];
  };
  const rig = download(10 * MBIT, 20, [undefined, holdAcks]);
  const sendAck = () => {
    if (latest) rig.ends[0].push(latest);
    rig.clock.after(100, sendAck);
  };
  sendAck();
  await pass(rig.clock, 1000);
  t.ok((await rig.measure(1000)).bytesPerSecond > 8 * MBIT, 'within a second');
  await pass(rig.clock, 10_000);
  const found = await rig.measure(10_000);
  t.doesNotThrow(() => check(found, 10 * MBIT, 120, { moreMs: 60 }));
});

t.test('the next circuit on the same relay goes on at full speed', async (t) => {
  const rig = download(100 * MBIT, 200);
  await pass(rig.clock, 6000);
  rig.addPath();
  t.ok((await rig.measure(1000)).bytesPerSecond > 90 * MBIT);
});

t.test('what is sent again keeps to the window of its new path', async (t) => {
  const rig = download(100 * MBIT, 200);
  await pass(rig.clock, 6000);
  for (const end of rig.ends) end.destroy();
  await pass(rig.clock, 2000);
  for (const link of rig.links) link.bytesPerSecond = 50_000;
  rig.addPath();
  await pass(rig.clock, 10_000);
  const found = await rig.measure(10_000);
  t.doesNotThrow(() => check(found, 50_000, 200));
});

t.test('a small write passes a full window', async (t) => {
  const rig = download(MBIT, 100);
  await pass(rig.clock, 5000);
  const { stream } = rig.sessions[0];
  stream.write(Buffer.alloc(100));
  t.strictSame([stream.room, stream.writableLength], [0, 0]);
  stream.write(Buffer.alloc(5000));
  t.equal(stream.writableLength, 5000);
});

t.test(
  'a frame is timed from before its write, during which the process may be paused',
  async (t) => {
    const clock = new FakeClock();
    const path = { info: {}, isBackedUp: false, sentUpTo: 0, send: () => clock.advance(80) };
    const sent = t.capture(SendWindow.prototype, 'sent', () => 0);
    const startMs = clock.monotonicMs();
    new Sender(
      clock,
      () => path,
      () => {},
    ).write([Buffer.alloc(10)], () => {});
    t.equal(sent()[0].args[3], startMs);
  },
);

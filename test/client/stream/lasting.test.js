// Slow links, lost paths and sleeps, with real TLS on a fake clock.
import { randomBytes } from 'node:crypto';
import t from 'tap';
import { Session } from '#dist/client/stream/session.js';
import { FakeClock } from '../../support/fake-clock.js';
import { linkPair, pass } from '../../support/slow-stream.js';
import { inMemory, readToEnd } from '../../support/streams.js';

async function openOver(bytesPerSecond) {
  const rig = inMemory(() => ({ links }));
  const links = linkPair(rig.clock, bytesPerSecond, 40);
  const [near, far] = await rig.open();
  near.on('error', () => {});
  return { rig, links, near, far };
}

function withoutPath(resumeTimeoutMs) {
  const clock = new FakeClock();
  const { stream } = new Session(clock, 'caller', {}, resumeTimeoutMs);
  return { clock, stream: stream.on('error', () => {}) };
}

for (const rate of [1000, 20_000]) {
  t.test(`at ${rate} bytes a second, a stream delivers on its first path`, async (t) => {
    const { rig, near, far } = await openOver(rate);
    const sent = randomBytes(150 * rate);
    near.end(sent);
    const { bytes, error } = await rig.run(readToEnd(far), 50);

    t.equal(error, undefined);
    t.ok(bytes.equals(sent));
    t.equal(near.errored, null);
    t.equal(rig.paths, 1);
  });
}

t.test('a path is alive while the bytes of one slow TLS record arrive', async (t) => {
  const rig = inMemory(() => ({ links }));
  const links = linkPair(rig.clock, 1e6, 40);
  const session = await rig.run(rig.caller.open());
  await rig.wait(1000);
  const { path } = session;
  // The caller's pings go unanswered, and all that it hears is the start of a 16 KiB record.
  links[1].send = () => {};
  const raw = rig.pipe[0];
  const arrive = (bytes) => {
    raw.bytesRead += bytes.length;
    raw.push(bytes);
  };
  arrive(Buffer.from('1703034000', 'hex'));
  for (let second = 0; second < 20; second++) {
    arrive(Buffer.alloc(500));
    await rig.wait(1000);
  }
  t.ok(session.path === path, 'it is kept for 20 s');

  await rig.wait(13_000);
  t.ok(session.path !== path, 'and dropped once nothing arrives');
});

t.test('a stream without a path fails after resumeTimeoutMs, by default 2 minutes', async (t) => {
  for (const timeoutMs of [5000, undefined, 300_000]) {
    const { clock, stream } = withoutPath(timeoutMs);
    await pass(clock, (timeoutMs ?? 120_000) - 500);
    t.equal(stream.errored, null);
    await pass(clock, 2000);
    t.match(stream.errored, { reason: 'no-path' });
  }
});

t.test('time for which the process was suspended does not count', async (t) => {
  for (const suspend of ['skip', 'stepWall']) {
    const { clock, stream } = withoutPath(10_000);
    clock[suspend](600_000);
    await pass(clock, 5000);
    t.equal(stream.errored, null, suspend);
    await pass(clock, 8000);
    t.match(stream.errored, { reason: 'no-path' });
  }
});

t.test('after a sleep, the caller opens a new path at its next tick', async (t) => {
  const { rig, near, far } = await openOver(1e6);
  await rig.wait(3000);
  t.equal(rig.paths, 1);

  rig.clock.stepWall(600_000);
  await rig.wait(1100);
  t.equal(rig.paths, 2);
  near.end('awake');
  t.equal(`${(await rig.run(readToEnd(far))).bytes}`, 'awake');
});

t.test('ping resolves to true only after a fresh answer', async (t) => {
  const { rig, links, near } = await openOver(1e6);
  t.equal(await rig.run(near.ping()), true);
  await rig.wait(1500);

  links[1].delayMs = 2000;
  const answers = [];
  void near.ping().then((answer) => answers.push(answer));
  await rig.wait(1500);
  t.strictSame(answers, []);
  await rig.wait(1000);
  t.strictSame(answers, [true]);
});

t.test('ping resolves to false when the stream is over', async (t) => {
  const { clock, stream } = withoutPath(2000);
  const waiting = stream.ping();
  await pass(clock, 4000);

  t.equal(await waiting, false);
  t.equal(await stream.ping(), false);
});

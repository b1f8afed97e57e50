import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { finished } from 'node:stream/promises';
import fc from 'fast-check';
import t from 'tap';
import { WINDOW_BYTES } from '#dist/client/stream/send-buffer.js';
import { FAULT_NAMES, faultAt } from '../../support/pipe.js';
import { inMemory, readToEnd } from '../../support/streams.js';

const bytesOf = (seed, outputLength) =>
  createHash('shake128', { outputLength }).update(seed).digest();
const noPath = () => assert.fail('no relay');

// The handshake takes the first thousand bytes or so, and a short stream closes right after it.
const places = fc.oneof(fc.nat(1100), fc.integer({ min: 700, max: 1600 }), fc.nat(200_000));
const paths = fc.record({
  fault: fc.constantFrom(...FAULT_NAMES),
  side: fc.nat(1),
  atByte: places,
  maxBytes: fc.constantFrom(0, 0, 1, 40_000),
});
const writes = fc.array(fc.oneof(fc.nat(20), fc.nat(100_000)), { maxLength: 5 });

async function exchange(plan, sizes) {
  const rig = inMemory((n) => {
    if (n >= plan.length) return {};
    const { fault, side, atByte, maxBytes } = plan[n];
    return { maxBytes, tampers: { [side]: faultAt(fault, atByte) } };
  });
  const ends = await rig.open().catch(() => undefined);
  // A fault in the first handshake fails the dial, and the host's stream must then fail too.
  if (!ends) {
    for (const stream of rig.accepted) assert.ok((await rig.run(readToEnd(stream), 1000)).error);
    return 'refused';
  }
  const sent = sizes.map((each, side) => each.map((size, i) => bytesOf(`${side} ${i}`, size)));
  const reads = ends.map(readToEnd);
  const writing = ends.map(async (stream, side) => {
    for (const chunk of sent[side]) {
      stream.write(chunk);
      await new Promise((resolve) => rig.clock.after(60, resolve));
    }
    await finished(stream.end());
  });
  const [results] = await rig.run(Promise.all([Promise.all(reads), ...writing]), 50);
  for (const [side, { bytes, error }] of results.entries()) {
    assert.ifError(error);
    assert.ok(bytes.equals(Buffer.concat(sent[1 - side])));
  }
  rig.caller.stop();
  return 'whole';
}

t.test(
  'whatever happens to its paths, a stream that opens delivers exactly what was written',
  async (t) => {
    const outcomes = { whole: 0, refused: 0 };
    const property = fc.asyncProperty(
      fc.array(paths, { minLength: 1, maxLength: 6 }),
      fc.tuple(writes, writes),
      async (plan, sizes) => void outcomes[await exchange(plan, sizes)]++,
    );
    await fc.assert(property, {
      seed: Number(process.env.SEED ?? 13),
      numRuns: 200,
      endOnFailure: true,
    });
    t.ok(outcomes.whole > 80 && outcomes.refused > 10, JSON.stringify(outcomes));
  },
);

t.test('with no path for two minutes, both ends fail, and neither ends', async (t) => {
  const rig = inMemory((n) => (n === 0 ? {} : noPath()));
  const ends = await rig.open();
  ends[0].write('some');
  await rig.wait(500);
  for (const end of rig.pipe) end.destroy();
  const reads = Promise.all(ends.map(readToEnd));
  await rig.wait(119_000);
  t.match(ends, [{ destroyed: false, route: undefined }, { destroyed: false }]);
  t.match(await rig.run(reads), [
    { error: { reason: 'no-path', cause: { message: 'no relay' } } },
    { bytes: Buffer.from('some'), error: { reason: 'no-path' } },
  ]);
});

t.test('a quiet path is kept, and a dead one is replaced within 15 s', async (t) => {
  let isDead = false;
  const silence = (chunk) => (isDead ? [] : [chunk]);
  const rig = inMemory((n) => (n === 0 ? { tampers: [silence, silence] } : {}));
  const [near, far] = await rig.open();
  await rig.wait(100_000);
  t.equal(rig.paths, 1);
  isDead = true;
  const diedMs = rig.clock.monotonicMs();
  near.write('again');
  await rig.run(once(far, 'data'));
  t.ok(rig.clock.monotonicMs() - diedMs < 15_000);
});

t.test('the next circuit is open before a ceiling ends the last', async (t) => {
  const rig = inMemory(() => ({ maxDurationMs: 10_000 }));
  const [near] = await rig.open();
  const routes = new Set();
  near.on('path', () => routes.add(near.route));
  await rig.wait(27_000);
  t.strictSame([rig.paths, [...routes]], [4, ['memory:1']]);
});

t.test('what is kept is bounded: a reader that stalls stops the writer', async (t) => {
  const rig = inMemory();
  const [near, far] = await rig.open();
  const data = bytesOf('large', 3 * WINDOW_BYTES);
  near.end(data);
  await rig.wait(30_000);
  t.strictSame([near.bytesWritten, far.bytesRead, rig.paths], [WINDOW_BYTES, WINDOW_BYTES, 1]);
  t.ok((await rig.run(readToEnd(far))).bytes.equals(data));
});

t.test('a writer may reuse its buffer once the write has called back', async (t) => {
  const rig = inMemory();
  const [near, far] = await rig.open();
  for (const end of rig.pipe) end.destroy();
  const buffer = Buffer.from('kept');
  near.write(buffer, () => near.end(buffer.fill('x')));
  t.equal(`${(await rig.run(readToEnd(far))).bytes}`, 'keptxxxx');
});

t.test('a destroyed stream, or a restarted host, is an error at the other end', async (t) => {
  const destroyed = inMemory();
  const [near, far] = await destroyed.open();
  near.destroy();
  t.match(await destroyed.run(readToEnd(far)), { error: { reason: 'reset' } });

  const restarted = inMemory();
  const [caller] = await restarted.open();
  restarted.restartHost();
  for (const end of restarted.pipe) end.destroy();
  t.match(await restarted.run(readToEnd(caller)), { error: { reason: 'unknown-stream' } });
});

t.test(
  'what was ended before a destroy is still read whole, and only a further write fails',
  async (t) => {
    const rig = inMemory();
    const [near, far] = await rig.open();
    near.end('all of it', () => near.destroy());
    await rig.wait(1000);
    t.strictSame(await rig.run(readToEnd(far)), {
      bytes: Buffer.from('all of it'),
      error: undefined,
    });
    t.match(await once(far.end('late'), 'error'), [{ reason: 'reset' }]);
  },
);

t.test('after stop, a stream keeps its path, and fails with it', async (t) => {
  const rig = inMemory(() => ({ maxBytes: 1000 }));
  const [near, far] = await rig.open();
  rig.caller.stop();
  near.write(Buffer.alloc(5000));
  await rig.run(once(far, 'data'));
  await rig.wait(5000);
  const read = readToEnd(near);
  for (const end of rig.pipe) end.destroy();
  t.match(await rig.run(read), { error: { reason: 'no-path' } });
  t.equal(rig.paths, 1);
});

/** Passes this much, as a relay would, and then ends the path. */
const ceiling = (atByte) => ({ maxBytes: atByte, tampers: [faultAt('end', atByte)] });

t.test('circuits that are smaller than a frame still carry it, piece by piece', async (t) => {
  const rig = inMemory(() => ceiling(50_000));
  const [near, far] = await rig.open();
  const data = bytesOf('pieces', 600_000);
  near.on('error', () => {}).end(data);
  t.ok((await rig.run(readToEnd(far))).bytes.equals(data));
});

t.test('paths that open but deliver nothing fail the stream, and its callbacks', async (t) => {
  const rig = inMemory(() => ceiling(5000));
  const [near] = await rig.open();
  const written = [1, 2].map(
    () => new Promise((resolve) => near.write(Buffer.alloc(WINDOW_BYTES + 1), resolve)),
  );
  near.on('error', () => {});
  t.match(await rig.run(Promise.all(written), 1000), [
    { reason: 'no-path' },
    { reason: 'no-path' },
  ]);
});

t.test('a reply can follow text(), and an upload is read though its sender has gone', async (t) => {
  const replying = inMemory();
  const [near, far] = await replying.open();
  void text(far).then((question) => far.end(`${question}!`));
  t.equal(await replying.run(text(near.end('question'))), 'question!');

  for (const greetingIsRead of [true, false]) {
    const rig = inMemory();
    const [uploader, host] = await rig.open();
    if (greetingIsRead) host.write('hello');
    await rig.run(once(uploader.end('upload'), 'finish'), 1);
    if (!greetingIsRead) host.write('too late');
    uploader.destroy();
    await rig.wait(1000);
    t.equal(`${(await rig.run(readToEnd(host))).bytes}`, 'upload');
    t.equal(host.errored?.reason, greetingIsRead ? undefined : 'reset');
  }
});

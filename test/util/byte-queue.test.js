import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import t from 'tap';
import { ByteQueue } from '#dist/util/byte-queue.js';

const READ_BYTES = 64 * 1024;
const BLOCK_BYTES = 4096;
const SOURCE = randomBytes(READ_BYTES + 1000);
const size = fc.oneof(...[8, 5000, READ_BYTES].map((max) => fc.integer({ min: 1, max })));
const step = fc.oneof(
  { weight: 12, arbitrary: fc.record({ push: size, from: fc.nat(1000) }) },
  { weight: 5, arbitrary: fc.record({ take: size }) },
  { weight: 1, arbitrary: fc.constant({}) },
);

/** Like a piece from a socket, it is a slice of a whole read. */
const pieceOf = (length, from) =>
  Buffer.from(SOURCE.subarray(from, from + READ_BYTES)).subarray(READ_BYTES - length);

function run(steps) {
  const [queue, pushed, taken] = [new ByteQueue(), [], []];
  const total = (pieces) => pieces.reduce((sum, { length }) => sum + length, 0);
  for (const { push, from, take } of steps) {
    if (push) {
      pushed.push(pieceOf(push, from));
      queue.push(pushed.at(-1));
    } else if (!take) taken.push(...queue.takeAll());
    else if (queue.length > 0) {
      taken.push(queue.take(take));
      assert.ok(taken.at(-1).length <= take);
    }
    assert.equal(queue.length, total(pushed) - total(taken));
    assert.ok(queue.heldBytes >= queue.length);
    // A small piece between two large ones has a block to itself, which the third length covers.
    assert.ok(queue.heldBytes <= 3 * queue.length + READ_BYTES + BLOCK_BYTES);
  }
  while (queue.length > 0) taken.push(queue.take());
  assert.ok(Buffer.concat(taken).equals(Buffer.concat(pushed)));
  assert.equal(queue.heldBytes, 0);
  assert.equal(queue.take(), undefined);
}

t.test('the same bytes come out as went in, and the memory held stays bounded', async (t) => {
  const property = fc.property(fc.array(step, { maxLength: 60, size: 'max' }), run);
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 150 }));
});

t.test('pieces of one size hold at most twice their length, and one read', async (t) => {
  for (const length of [1, 2047, 2048, 32_767, 32_768]) {
    const queue = new ByteQueue();
    for (let n = 0; n < 100; n++) queue.push(pieceOf(length, n));
    t.ok(queue.heldBytes <= 2 * queue.length + READ_BYTES + BLOCK_BYTES, `${length} bytes`);
  }
});

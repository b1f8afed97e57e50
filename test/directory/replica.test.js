import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { bucketOf } from '#dist/directory/digest.js';
import { Directory } from '#dist/directory/directory.js';
import { FakeClock } from '../support/fake-clock.js';
import { settingsWith } from '../support/in-process.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';

const ns = newNamespace();
const id = newId();
const SIGNERS = [newSigner(id), newSigner(id)];

function copies(count, settings) {
  const clock = new FakeClock();
  const updates = [];
  const newCopy = () =>
    new Directory(clock, settingsWith(settings)).on('update', (update) => updates.push(update));
  const directories = Array.from({ length: count }, newCopy);
  const sign = (signer, record) =>
    signedPeer(signer, ns, { issuedAtMs: clock.wallMs(), ...record });
  return { clock, updates, directories, sign };
}

const catchUp = (from, to, missedMs) => {
  for (const update of from.replica.updates(missedMs)) if (update) to.replica.merge(update);
};

/** `view` is what the copies must agree on. */
const converges = (t, keys, events, view) => {
  const step = fc.record({
    at: fc.nat(2),
    key: fc.nat(keys - 1),
    from: fc.nat(1),
    waitMs: fc.nat(1),
    event: fc.constantFrom(...events),
  });
  const property = fc.property(
    fc.array(step, { minLength: 1 }),
    fc.infiniteStream(fc.nat()),
    (steps, randoms) => {
      const { clock, updates, directories, sign } = copies(3);
      for (const { at, key, from, waitMs, event } of steps) {
        clock.advance(waitMs);
        directories[at].admit(sign(SIGNERS[key], { event }), `192.0.2.${from}`, true);
      }
      for (const { replica } of directories) {
        const shuffled = updates
          .map((update) => [randoms.next().value, update])
          .sort((a, b) => a[0] - b[0]);
        for (const [, update] of shuffled) replica.merge(update);
      }
      const [first, ...others] = directories.map(view);
      for (const other of others) assert.deepEqual(other, first);
    },
  );
  t.doesNotThrow(() => fc.assert(property, { seed: 5, numRuns: 300 }));
};

t.test('copies agree on one key in any order of refreshes, replays and departures', async (t) =>
  converges(t, 1, ['register', 'register', 'unregister'], (copy) => [
    copy.page(ns, 0, 0),
    copy.registeredFrom(ns, id),
    copy.replica.digest.total,
  ]),
);

t.test('copies agree on which of two keys has an id, in any order', async (t) =>
  converges(t, 2, ['register'], (copy) =>
    SIGNERS.map(({ publicKey }) => copy.page(ns, 0, 0).includes(publicKey)),
  ),
);

t.test(
  'a new copy gets leases, lapsed bindings and departures; a returning one only what it missed',
  async (t) => {
    const { clock, directories, sign } = copies(3);
    const [old, fresh, returning] = directories;
    old.admit(sign(SIGNERS[0]), 'a', true);
    clock.advance(300_000);
    const leaver = newSigner();
    const stayer = newSigner();
    old.admit(sign(leaver, { event: 'unregister' }), 'a', true);
    clock.advance(100_000);
    old.admit(sign(stayer), 'a', true);
    clock.advance(1000);

    catchUp(old, fresh, Infinity);
    t.equal(fresh.admit(sign(SIGNERS[1]), 'a', true), 'identity-mismatch');
    t.equal(
      fresh.admit(sign(leaver, { issuedAtMs: clock.wallMs() - 200_000 }), 'a', true),
      'stale-record',
    );
    catchUp(old, returning, 5000);
    t.has(returning.sizes, { records: 1, bindings: 1, departures: 0 });
    clock.advance(299_000);
    t.equal(fresh.sizes.records, 0, 'a copied lease ends when the original does');
  },
);

t.test('a copy follows the others only a little past its own limit', async (t) => {
  const [large] = copies(1).directories;
  const { directories, sign } = copies(1, { max_records: 4 });
  for (let i = 0; i < 10; i++) large.admit(sign(newSigner()), 'a', true);
  catchUp(large, directories[0], Infinity);
  t.equal(directories[0].sizes.records, 5);
});

t.test("a departure under another key does not remove the owner's record", async (t) => {
  const { directories, updates, sign } = copies(2);
  const [here, elsewhere] = directories;
  here.admit(sign(SIGNERS[0]), 'a', true);
  elsewhere.admit(sign(SIGNERS[1], { event: 'unregister' }), 'b', true);
  here.replica.merge(updates.at(-1));
  t.equal(here.sizes.records, 1);
});

t.test('the digest shows any difference in its bucket, and a repair of that ends it', async (t) => {
  const {
    clock,
    directories: [a, b],
    sign,
  } = copies(2);
  const record = sign(SIGNERS[0]);
  const differing = () =>
    [...a.replica.digest.buckets.keys()].filter(
      (i) => a.replica.digest.buckets[i] !== b.replica.digest.buckets[i],
    );
  for (const diverge of [
    () => a.admit(record, '192.0.2.1', true),
    () => a.admit(sign(SIGNERS[0]), '192.0.2.1', true),
    () => [a, b].map((copy, i) => copy.admit(sign(SIGNERS[0]), `192.0.2.${i}`, true)),
    () => b.admit(sign(SIGNERS[0], { event: 'unregister' }), '192.0.2.1', true),
  ]) {
    clock.advance(1);
    diverge();
    t.strictSame(differing(), [bucketOf(id)]);
    const buckets = new Set(differing());
    for (const [from, to] of [
      [a, b],
      [b, a],
    ])
      for (const update of from.replica.updatesIn(buckets)) if (update) to.replica.merge(update);
    t.strictSame(differing(), []);
  }
  t.equal(a.replica.digest.total, 0);
});

t.test(
  'when merged large records pass their ceiling, ordinary ones are still admitted',
  async (t) => {
    const {
      directories: [copy],
      updates,
      sign,
    } = copies(1);
    copy.admit(sign(SIGNERS[0]), '192.0.2.1', true);
    for (let i = 0; i < 10_000; i++) {
      const large = { id: newId(), element: 'x'.repeat(4100) };
      copy.replica.merge({
        ...updates[0],
        ...large,
        namespace: `${i % 10}`.repeat(34),
        address: `10.0.${i >> 8}.${i % 256}`,
      });
    }
    t.ok(copy.sizes.excessRecordBytes > 32 << 20);
    for (const signer of [SIGNERS[0], newSigner()])
      t.type(copy.admit(sign(signer), '192.0.2.1', true), 'object');
  },
);

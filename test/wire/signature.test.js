import { ED25519_TORSION_SUBGROUP, ed25519 } from '@noble/curves/ed25519.js';
import fc from 'fast-check';
import t from 'tap';
import { Identity } from '#dist/wire/identity.js';
import { verifies } from '#dist/wire/signature.js';

const bytes = (length) => fc.uint8Array({ minLength: length, maxLength: length });

function nobleVerifies(key, record, signature) {
  try {
    return ed25519.verify(signature, record, key, { zip215: false });
  } catch {
    return false;
  }
}

t.test('OpenSSL and noble agree, on good signatures and on any flipped bit', async (t) => {
  const agree = fc.property(
    bytes(32),
    bytes(40),
    fc.option(fc.nat(136 * 8 - 1)),
    (seed, text, bit) => {
      const all = Buffer.concat([ed25519.getPublicKey(seed), text, ed25519.sign(text, seed)]);
      if (bit !== null) all[bit >> 3] ^= 1 << (bit & 7);
      const key = all.subarray(0, 32);
      const record = all.subarray(32, 72);
      const signature = all.subarray(72);
      const ours = verifies(key, { record, signature });
      return ours === nobleVerifies(key, record, signature) && ours === (bit === null);
    },
  );
  t.doesNotThrow(() => fc.assert(agree, { seed: 1, numRuns: 300 }));
});

t.test('no spelling of a small-order key verifies', async (t) => {
  const unreduced = ['ed', 'ee'].map((low) => `${low}${'ff'.repeat(30)}7f`);
  const signature = Buffer.concat([Buffer.of(1), Buffer.alloc(63)]);
  // For such a key this signature holds on at least one message in eight.
  const records = Array.from({ length: 64 }, (_, i) => Buffer.of(i));
  for (const hex of [...ED25519_TORSION_SUBGROUP, ...unreduced]) {
    for (const sign of [0, 0x80]) {
      const key = Buffer.from(hex, 'hex');
      key[31] ^= sign;
      t.notOk(records.some((record) => verifies(key, { record, signature })));
    }
  }
});

t.test('a key is 44 bytes or the raw 32, and nothing else', async (t) => {
  const identity = Identity.generate();
  const signed = identity.sign(Buffer.from('record'));
  const key = identity.publicKey;
  t.ok(verifies(key, signed));
  t.ok(verifies(key.subarray(12), signed));
  t.notOk(verifies(key.subarray(1), signed));
  t.notOk(verifies(Buffer.concat([Buffer.alloc(12), key.subarray(12)]), signed));
  t.notOk(verifies(key, { ...signed, signature: Buffer.alloc(0) }));
});

t.test('an identity is version 1, the node id and the seed', async (t) => {
  const stored = Buffer.from(`01${'aa'.repeat(16)}${'07'.repeat(32)}`, 'hex');
  const identity = Identity.fromBytes(stored);
  t.equal(identity.id, 'aa'.repeat(16));
  t.same(identity.publicKey.subarray(12), Buffer.from(ed25519.getPublicKey(Buffer.alloc(32, 7))));
  t.same(identity.toBytes(), stored);
  t.throws(() => Identity.fromBytes(Buffer.alloc(49, 2)), /format 2/);
});

t.test('any changed bit is noticed in an identity whose id is derived from its key', async (t) => {
  const stored = Identity.generate().toBytes();
  t.same(Identity.fromBytes(stored).toBytes(), stored);
  const opensWithChanged = (bit) => {
    const changed = Buffer.from(stored);
    changed[bit >> 3] ^= 1 << (bit & 7);
    try {
      return Boolean(Identity.fromBytes(changed));
    } catch {
      return false;
    }
  };
  t.strictSame([...Array(stored.length * 8).keys()].filter(opensWithChanged), []);
});

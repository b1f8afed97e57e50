import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { sized } from '#dist/wire/bytes.js';
import { FrameReader } from '#dist/wire/frame-reader.js';
import { readHeader } from '#dist/wire/frame.js';
import { decodeMessage, encodeMessage } from '#dist/wire/messages.js';
import { encodePage, pageElement } from '#dist/wire/pages.js';
import * as records from '#dist/wire/records.js';
import { messages, peerRecords, serviceRecords } from '../support/arbitraries.js';

const holds = (t, property) => t.doesNotThrow(() => fc.assert(property, { seed: 3, numRuns: 400 }));

t.test('any message decodes to what was encoded', async (t) => {
  const envelopes = fc.record({ flags: fc.nat(15), correlation: fc.bigInt(0n, 2n ** 64n - 1n) });
  holds(
    t,
    fc.property(messages, envelopes, ({ type, body }, envelope) => {
      const frame = encodeMessage(type, body, envelope).subarray(4);
      assert.deepEqual(decodeMessage(frame), { type, body });
      assert.deepEqual(readHeader(frame), { ...readHeader(frame), ...envelope });
    }),
  );
});

t.test('any record decodes to what was encoded', async (t) => {
  holds(
    t,
    fc.property(peerRecords, serviceRecords, (peer, service) => {
      assert.deepEqual(records.decodePeerRecord(records.encodePeerRecord(peer)), peer);
      assert.deepEqual(records.decodeServiceRecord(records.encodeServiceRecord(service)), service);
    }),
  );
});

t.test('any split of a stream gives the same frames, and they stay as they were', async (t) => {
  const frames = fc.array(
    fc.uint8Array({ maxLength: 300, size: 'max' }).map((b) => Buffer.from(b)),
  );
  const cuts = fc.array(fc.integer({ min: 1, max: 400 }), { minLength: 1 });
  holds(
    t,
    fc.property(frames, cuts, (sent, lengths) => {
      const stream = Buffer.concat(sent.map(sized));
      const reader = new FrameReader();
      const taken = [];
      for (let at = 0, i = 0; at < stream.length; i++) {
        reader.push(stream.subarray(at, (at += lengths[i % lengths.length])));
        // Now and then frames are left to pile up, as under backpressure.
        while ((i % 3 > 0 || at >= stream.length) && reader.hasFrame)
          taken.push(reader.takeFrame());
      }
      assert.deepEqual([taken, reader.heldBytes], [sent, 0]);
    }),
  );
});

t.test('a page of stored records is the same bytes as one that is encoded', async (t) => {
  const pages = messages.filter(({ type }) => type === 'peers');
  holds(
    t,
    fc.property(pages, fc.nat(99), fc.nat(1), ({ body: { records } }, cursor, more) => {
      const stored = records.map((signed) => ({ element: pageElement(signed) }));
      const end = cursor + records.length;
      assert.deepEqual(
        encodePage(stored, cursor, end + more),
        encodeMessage('peers', { records, nextCursor: more * end }),
      );
    }),
  );
});

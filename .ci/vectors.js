// Holds the codec and the presence client to bytes made by other programs: node .ci/vectors.js <directory>
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';
import { openPresence, sealPresence, signingSeed } from 'nodera-rendezvous';
import { readHeader } from '#dist/wire/frame.js';
import { decodeMessage, encodeMessage } from '#dist/wire/messages.js';
import * as records from '#dist/wire/records.js';
import { verifies } from '#dist/wire/signature.js';

const root = process.argv[2];

function eachFrame(directory, check) {
  const names = readdirSync(join(root, directory)).filter((name) => name.endsWith('.bin'));
  assert.ok(names.length > 0, `no frames in ${directory}`);
  for (const name of names) {
    test(`${directory}/${name}`, () => check(readFileSync(join(root, directory, name))));
  }
}

function roundTrip(frame) {
  const { type, body } = decodeMessage(frame);
  assert.deepEqual(encodeMessage(type, body, readHeader(frame)).subarray(4), frame);
  const kind = ['register', 'peers'].includes(type) ? 'Peer' : 'Service';
  for (const { record } of [body, ...(body.records ?? body.entries ?? [])]) {
    if (!record) continue;
    const decoded = records[`decode${kind}Record`](record);
    assert.deepEqual(records[`encode${kind}Record`](decoded), record);
  }
  return body;
}

eachFrame('golden', roundTrip);
eachFrame('golden/previous-generation', (frame) => {
  assert.throws(() => decodeMessage(frame), { reason: 'old-protocol' });
});
eachFrame('java-client', (frame) => {
  const body = roundTrip(frame);
  if (body.record) assert.ok(verifies(records.decodePeerRecord(body.record).publicKey, body));
});

test('presence.json', () => {
  const vector = JSON.parse(readFileSync(join(root, 'presence.json')));
  const key = (name) => Buffer.from(vector[name], 'hex');
  const { relays, since, ttl } = JSON.parse(vector.plaintextBeforePadding);
  const whereabouts = { relays, since, ttl };
  const post = sealPresence(
    key('senderPrivate'),
    key('recipientPublic'),
    whereabouts,
    key('ephemeralPrivate'),
  );
  assert.equal(JSON.stringify(post), JSON.stringify(vector.post));
  assert.deepEqual(Buffer.from(signingSeed(key('senderPrivate'))), key('signingSeed'));
  const blob = Buffer.from(vector.post.blob, 'base64');
  assert.deepEqual(openPresence(key('recipientPrivate'), key('senderPublic'), blob), whereabouts);
});

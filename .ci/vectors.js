// Holds the codec, channels and the presence client to bytes made by other programs: node .ci/vectors.js <directory>
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';
import { Identity, openPresence, sealPresence, signingSeed } from 'nodera-rendezvous';
import { MessageCipher } from '#dist/client/java/cipher.js';
import { CircuitHandshake } from '#dist/client/java/circuit-handshake.js';
import * as direct from '#dist/client/java/direct-handshake.js';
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

test('java-peer.json', () => {
  const vector = JSON.parse(readFileSync(join(root, 'java-peer.json')));
  const bytes = (name) => Buffer.from(vector[name], 'hex');
  const frame = (name) => bytes(name).subarray(4);
  for (const [own, other, route] of [
    ['A', 'B', '127.0.0.1:25566'],
    ['B', 'A', ''],
  ]) {
    const identity = Identity.fromBytes(
      Buffer.concat([Buffer.of(1), bytes(`${own}.id`), bytes(`${own}.ed25519_seed`)]),
    );
    const publicKey = bytes(`${other}.identity_key`);
    const handshake = new CircuitHandshake(identity, bytes(`${own}.x25519_private`));
    assert.deepEqual(handshake.hello, bytes(`${own}.circuit_hello_on_wire`));
    const sessionKey = bytes('session_key');
    assert.deepEqual(handshake.agree(frame(`${other}.circuit_hello_on_wire`)), {
      publicKey,
      sessionKey,
    });

    const cipher = new MessageCipher(sessionKey);
    const [out, back] = [`${own}_to_${other}`, `${other}_to_${own}`];
    assert.deepEqual(
      cipher.seal(bytes(`${out}.plaintext`), bytes(`${out}.nonce`)),
      frame(`${out}.on_wire`),
    );
    assert.deepEqual(cipher.open(frame(`${back}.on_wire`)), bytes(`${back}.plaintext`));

    const challengeOf = (name) => frame(`${name}.direct_challenge_on_wire`).subarray(1);
    assert.deepEqual(
      direct.encodeChallenge(challengeOf(own)),
      bytes(`${own}.direct_challenge_on_wire`),
    );
    assert.deepEqual(
      direct.encodeDirectHello(identity, route, challengeOf(other)),
      bytes(`${own}.direct_hello_on_wire`),
    );
    assert.deepEqual(
      direct.verifyDirectHello(frame(`${other}.direct_hello_on_wire`), challengeOf(own)),
      { id: vector[`${other}.id`], publicKey },
    );
  }
});

// Holds nodus-relay to worked values that another program made: node .ci/nodus-vectors.js <file>
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import test from 'node:test';
import { requireNode } from '#dist/nodus/http/auth.js';
import { EVENT_PAYLOADS } from '#dist/nodus/protocol/events.js';
import {
  INCOMING,
  RELAY_ONLY,
  envelope,
  isCompatible,
  readShardFrame,
} from '#dist/nodus/protocol/messages.js';
import { RECORDS, SnapshotHash } from '#dist/nodus/protocol/records.js';
import { isSignedBy, pairingCodeDigest } from '#dist/nodus/protocol/secrets.js';
import { hashOf, version } from '../test/nodus/support/data.js';
import { Device, StorageNode } from '../test/nodus/support/peers.js';
import { startNodus } from '../test/nodus/support/relay.js';
import { withTeardown } from '../test/support/script.js';

const vectors = JSON.parse(readFileSync(process.argv[2]));
const keyOf = (name) => Buffer.from(vectors.keys[name].public_key_hex, 'hex');

test('the pairing code', () =>
  assert.equal(pairingCodeDigest(vectors.pairing_code.code), vectors.pairing_code.sha256));

test('signatures', () => {
  const { nonce, signature, wrong_signature_over_decoded_nonce } = vectors.node_challenge;
  assert.ok(isSignedBy(keyOf('node'), nonce, signature));
  assert.ok(!isSignedBy(keyOf('node'), nonce, wrong_signature_over_decoded_nonce));
  const { recovery } = vectors.other_signatures;
  assert.ok(isSignedBy(keyOf('recovery'), recovery.signed_text, recovery.signature));
});

test('signed requests', () => {
  const node = { kind: 'node', revoked_at: null, public_key: vectors.keys.node.public_key_hex };
  const context = { peers: { find: () => node }, clock: { wallMs: () => vectors.clock.unix_ms } };
  for (const { method, path, headers: given } of vectors.signed_http_requests) {
    const headers = Object.fromEntries(new Headers(given));
    assert.equal(requireNode(context, { method, url: `${path}?query`, headers }), node);
    assert.throws(() => requireNode(context, { method: 'POST', url: path, headers }), {
      status: 401,
    });
  }
});

test('binary frames', () => {
  const { request_id, valid, must_drop_hex } = vectors.binary_frames;
  const read = (hex) => readShardFrame(Buffer.from(hex, 'hex'));
  for (const { frame_hex, payload_hex } of valid)
    assert.deepEqual(read(frame_hex), {
      requestId: request_id,
      bytes: Buffer.from(payload_hex, 'hex'),
    });
  for (const hex of Object.values(must_drop_hex)) assert.equal(read(hex), undefined);
});

test('both hashes of the snapshot', () => {
  const { chunks, begin } = vectors.snapshot;
  const hash = new SnapshotHash();
  for (const { record_type, records } of chunks.map((chunk) => chunk.envelope.payload)) {
    hash.add(record_type, records);
    for (const record of records) RECORDS[record_type].parse(record);
  }
  const arrival = chunks.flatMap((chunk) => [
    Buffer.from(chunk.count_prefix_hex, 'hex'),
    Buffer.from(chunk.arrival_json),
  ]);
  assert.deepEqual(hash.digests(), [begin.payload.content_hash, hashOf(Buffer.concat(arrival))]);
});

test('every message is known, and each that a peer may send is read', () => {
  assert.deepEqual(
    Object.keys(vectors.envelopes).sort(),
    Object.keys({ ...INCOMING, ...RELAY_ONLY, error: true }).sort(),
  );
  for (const sent of [
    ...Object.values(vectors.envelopes),
    ...vectors.must_accept.map((each) => each.envelope),
  ]) {
    const { type, schema_version, payload } = envelope.parse(sent);
    assert.ok(isCompatible(schema_version));
    INCOMING[type]?.payload.parse(payload);
    for (const event of payload.events ?? []) EVENT_PAYLOADS[event.type].parse(event.payload);
  }
});

test('the real program acks the worked batch, and takes the worked shard', () =>
  withTeardown(async (t) => {
    const site = await startNodus(t);
    const device = Object.assign(new Device(site), { id: vectors.keys.device.device_id });
    await device.register();
    await device.connect();
    const { event_batch, batch_ack } = vectors.envelopes;
    assert.deepEqual(await device.batch(event_batch.payload.events), batch_ack.payload);

    const { bytes_hex, upload_headers } = vectors.shard;
    const file_id = upload_headers['X-Nodus-File-ID'];
    await device.pair(Object.assign(new StorageNode(site), { id: vectors.keys.node.node_id }));
    device.sequence = batch_ack.payload.last_origin_sequence;
    await device.commit(
      ['TOMBSTONE_REMOVED', { entity_id: file_id }],
      ['FILE_VERSION_ADDED', version(file_id)],
    );
    assert.equal(
      await device.status('POST /buffer/upload', Buffer.from(bytes_hex, 'hex'), upload_headers),
      201,
    );
  }));

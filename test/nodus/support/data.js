// Shards, and the payloads that many tests send.
import { randomBytes } from 'node:crypto';
import { blake3 } from '@noble/hashes/blake3.js';

export const hashOf = (bytes) => Buffer.from(blake3(Buffer.from(bytes))).toString('hex');
export const shardOf = (bytes) => ({ bytes, hash: hashOf(bytes) });
export const randomShard = (size = 100) => shardOf(randomBytes(size));
export const file = (entity_id) => ({ entity_type: 'file', entity_id });
export const version = (file_id, more) => ({
  file_id,
  version_number: 1,
  shard_count: 1,
  version_hash: 'v1',
  ...more,
});
export const keyFor = (recipient_id, recipient_kind = 'device') => ({
  recipient_id,
  recipient_kind,
  encrypted_key: 'sealed',
});
export const shardFrame = (id, bytes) =>
  Buffer.concat([Buffer.of(1, 0, id.length), Buffer.from(id), bytes]);

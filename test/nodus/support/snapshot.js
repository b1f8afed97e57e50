// Makes snapshots as a real node does: it signs the fields in one order, and sends them sorted.
import { randomUUID } from 'node:crypto';
import { hashOf } from './data.js';

const KEY_FIELDS = ['recipient_id', 'recipient_kind', 'encrypted_key', 'created_at'];
const HASH_ORDER = {
  file_version: [
    ...['file_id', 'version_number', 'parent_version_id', 'conflict_status', 'version_hash'],
    ...['shard_count', 'encrypted_name', 'parent_folder_id', 'conflicted_name'],
  ],
  folder: ['folder_id', 'parent_folder_id', 'encrypted_name', 'created_at'],
  key_envelope: ['file_id', ...KEY_FIELDS],
  folder_key_envelope: ['folder_id', ...KEY_FIELDS],
  tombstone: ['entity_type', 'entity_id', 'deleted_at'],
  shard_hash: ['file_id', 'version_number', 'shard_index', 'shard_hash'],
  activity: [
    'activity_id',
    'device_id',
    'kind',
    'outcome',
    'file_id',
    'path',
    'detail',
    'created_at',
  ],
};

const sorted = (record) =>
  Object.fromEntries(Object.entries(record).sort(([a], [b]) => (a < b ? -1 : 1)));

/** `tables` maps record types to records. `hashes` is `ordered`, or `arrival`. */
export function makeSnapshot(node, tables, { hashes = 'ordered', ...overrides } = {}) {
  const snapshot_id = randomUUID();
  const chunks = [];
  const hashed = [];
  for (const [record_type, all] of Object.entries(tables)) {
    for (let at = 0; at < all.length; at += 1000) {
      const records = all.slice(at, at + 1000).map(sorted);
      chunks.push({ snapshot_id, chunk_index: chunks.length, record_type, records });
      const count = Buffer.from(records.length.toString(16).padStart(16, '0'), 'hex');
      const withoutNulls = JSON.parse(JSON.stringify(records, (_key, value) => value ?? undefined));
      const json =
        hashes === 'ordered'
          ? JSON.stringify(withoutNulls, HASH_ORDER[record_type])
          : JSON.stringify(records);
      hashed.push(count, Buffer.from(json));
    }
  }
  const content_hash = hashOf(Buffer.concat(hashed));
  const signature = node.sign(content_hash);
  node.snapshots = (node.snapshots ?? 0) + 1;
  const begin = {
    snapshot_id,
    node_id: node.id,
    snapshot_sequence: node.snapshots,
    total_chunks: chunks.length,
    content_hash,
    signature,
    data_schema_version: '1.0',
    cursors: node.cursorList,
    ...overrides,
  };
  return { begin, chunks, end: { snapshot_id, final_hash: content_hash, signature } };
}

/** Resolves to the error codes. There are none if the snapshot is promoted. */
export function sendSnapshot({ socket }, { begin, chunks = [], end }) {
  if (begin) socket.send('snapshot_begin', begin);
  for (const chunk of chunks) socket.send('snapshot_chunk', chunk);
  if (end) socket.send('snapshot_end', end);
  return socket.errors();
}

export const rebuild = (node, tables, options) =>
  sendSnapshot(node, makeSnapshot(node, tables, options));

// Every message of the socket: who may send it, and its payload.
import { z } from 'zod';
import type { ErrorCode } from './errors.js';
import { event } from './events.js';
import * as field from './fields.js';

const { id, int, count, shard } = field;
const string = z.string();

export const SCHEMA_VERSION = '1.0';
export const isCompatible = (version: string): boolean => /^0*1\.\d+(\.\d+)?$/.test(version);

export const messageId = string.max(1024).refine(field.isWellFormed);
export const anyObject = z.custom<Record<string, unknown>>(
  (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
  'must be an object',
);

export const envelope = z.object({
  type: string,
  schema_version: string.max(32).regex(/^\d+\.\d+(\.\d+)?$/),
  message_id: messageId,
  timestamp: field.time.nullish(),
  payload: anyObject,
});
export type Envelope = z.infer<typeof envelope>;

export type Role = 'device' | 'node' | 'unproven';
const DEVICE = ['device'] as const;
const NODE = ['node'] as const;
const PEER = ['device', 'node'] as const;

const from = <Shape extends z.ZodRawShape>(senders: readonly Role[], shape: Shape) => ({
  senders,
  payload: z.object(shape),
});

const route = { from_peer: string, to_peer: string };
const signed = { timestamp: int.nullish(), signature: string.nullish() };
const cursor = z.object({ origin_id: field.text, sequence: int });
export type Cursor = z.infer<typeof cursor>;
/** Above the most origins that an account can have: one for each peer, and one for the relay. */
const MAX_CURSORS = 20_000;
/** A batch is one transaction, during which no other peer is served. Nodes send 500 at most. */
const MAX_BATCH_EVENTS = 10_000;

export const INCOMING = {
  node_auth_response: from(['unproven', 'node'], {
    node_id: field.text.nullish(),
    signature: string.nullish(),
  }),
  register: from(PEER, { public_key: string, capabilities: field.strings.nullish() }),
  heartbeat: from(PEER, {
    id: string,
    timestamp: field.time.nullish(),
    storage: z.object({ used_bytes: count, total_bytes: count }).nullish(),
  }),
  pong: from(PEER, { id: string }),
  presence_query: from(DEVICE, { request_id: id, peer_id: id, kind: z.enum(['node', 'device']) }),

  webrtc_offer: from(PEER, { ...route, sdp: string, ...signed }),
  webrtc_answer: from(PEER, { ...route, sdp: string }),
  webrtc_ice_candidate: from(PEER, { ...route, candidate: string, ...signed }),
  node_shard_fetch: from(NODE, { ...route, object_id: string }),

  shard_ack: from(NODE, {
    ...shard.shape,
    status: z.enum(['received', 'verified', 'failed']),
    transfer_id: string,
    error_message: string.nullish(),
  }),
  shard_fetch_result: from(NODE, {
    request_id: string,
    object_id: string,
    status: z.enum(['ok', 'missing', 'error']),
    error: string.nullish(),
  }),
  shard_fetch_done: from(NODE, { request_id: string }),
  shard_upload: from(PEER, {
    ...shard.shape,
    hash: field.hex32,
    size: count,
    transfer_id: string,
    target_node: field.optionalId,
    source_device: string.nullish(),
  }),
  shard_fetch: from(PEER, {
    file_id: id,
    shard_index: int,
    transfer_id: string,
    source: string,
    version_number: int.nullish(),
  }),
  shard_delete: from(PEER, { file_id: id, shard_index: int, reason: string.nullish() }),
  tombstone_ack: from(NODE, { ...field.entity.shape, status: z.enum(['deleted', 'purged']) }),

  sync_hello: from(PEER, {
    node_id: string,
    cursors: field.listOf(cursor.extend({ sequence: count }), MAX_CURSORS),
  }),
  event_batch: from(PEER, { events: field.listOf(event, MAX_BATCH_EVENTS) }),
  batch_ack: from(NODE, { applied_event_ids: field.strings }),
  reconcile: from(NODE, { node_id: string, content_hash: string, checkpoint: count }),
  snapshot_begin: from(NODE, {
    snapshot_id: id,
    node_id: string,
    snapshot_sequence: int,
    total_chunks: count,
    content_hash: field.text,
    signature: string,
    data_schema_version: string,
    cursors: field.listOf(cursor, MAX_CURSORS),
  }),
  // `StagedSnapshot` validates the other fields, so that an invalid chunk aborts its snapshot.
  snapshot_chunk: from(NODE, { snapshot_id: string }),
  snapshot_end: from(NODE, { snapshot_id: string, final_hash: string, signature: string }),
};

export type IncomingType = keyof typeof INCOMING;
export type Incoming = { [T in IncomingType]: z.infer<(typeof INCOMING)[T]['payload']> };

export const rebuildReason = z.enum(['admin', 'restore', 'schema_mismatch']);
export type RebuildReason = z.infer<typeof rebuildReason>;

export interface Probe {
  readonly online: boolean;
  readonly rtt_ms?: number;
  readonly reason?: 'offline' | 'timeout' | 'not_found';
}

/** What the relay sends. Peers drop a message with a null, so an absent field must be undefined. */
export interface Outgoing {
  node_auth_challenge: { nonce: string };
  node_auth_result: {
    status: 'ok' | 'fail';
    message?: string;
    reason?: 'node_not_found' | 'node_inactive';
    nodes?: { node_id: string; public_key: string }[];
  };
  ping: { id: string };
  presence_result: Incoming['presence_query'] & Probe;
  pairing_token_push: Record<
    'node_id' | 'token' | 'device_public_key' | 'expires_at' | 'account_id',
    string
  >;
  error: {
    correlation_id: string;
    error_code: ErrorCode;
    error_message: string;
    retryable: boolean;
  };
  pending_notify: field.Shard &
    Record<'buffer_id' | 'fetch_token' | 'from_device' | 'hash', string> & { size: number };
  shard_fetch_request: { request_id: string; object_id: string };
  purge_tombstone: field.Entity;
  restore_tombstone: field.Entity;
  sync_status: { node_id: string; cursors: (Cursor & { known_count: number })[] };
  event_batch: { events: object[] };
  batch_ack: {
    applied_event_ids: string[];
    ok?: boolean;
    reason?: string;
    last_origin_sequence?: number | undefined;
  };
  catalog_changed: { event_ids: string[]; source: 'device' | 'node' | 'system' };
  rebuild_required: { node_id: string; reason: RebuildReason };
}

/** The types that no peer may send. */
export const RELAY_ONLY: Record<Exclude<keyof Outgoing, IncomingType | 'error'>, true> = {
  node_auth_challenge: true,
  node_auth_result: true,
  ping: true,
  presence_result: true,
  pairing_token_push: true,
  pending_notify: true,
  shard_fetch_request: true,
  purge_tombstone: true,
  restore_tombstone: true,
  sync_status: true,
  catalog_changed: true,
  rebuild_required: true,
};

/** Parses a download frame: 0x01, id length (u16), request id, shard bytes. Returns undefined if malformed. */
export function readShardFrame(frame: Buffer): { requestId: string; bytes: Buffer } | undefined {
  if (frame.length < 3 || frame[0] !== 1) return undefined;
  const end = 3 + frame.readUInt16BE(1);
  if (end === 3 || end > frame.length) return undefined;
  return { requestId: frame.toString('latin1', 3, end), bytes: frame.subarray(end) };
}

// Events, and the payload of each type that a peer may send.
import { z } from 'zod';
import * as field from './fields.js';

const { id, optionalId, text, int, count, positive } = field;

/** The payload is checked when the event is applied, since a bad one fails that event alone. */
export const event = z.object({
  event_id: id,
  origin_id: id,
  origin_sequence: int,
  type: z.string(),
  payload: z.unknown().optional(),
  timestamp: field.timeIfReadable,
});
export type SentEvent = z.infer<typeof event>;

/** An event as the log holds it. */
export interface LoggedEvent extends SentEvent {
  readonly timestamp: number;
}

/** The highest cursor accepted from a node. It leaves enough safe integers above it for later events. */
export const MAX_REPORTED_SEQUENCE = 2 ** 52;

export const relayOriginOf = (accountId: string): string => `relay:${accountId}`;

const naming = { parent_folder_id: optionalId, encrypted_name: text.nullish() };
const file = z.object({ file_id: id, ...naming, content_hash: text.nullish() });
const version = file.extend({
  version_number: positive,
  shard_count: positive,
  version_hash: field.shortText.min(1),
  parent_version_id: int.nullish(),
  conflict_status: field.conflictStatus.nullish(),
});
const entity = z.object({
  entity_id: id,
  entity_type: field.entityType.nullish().transform((type) => type ?? 'file'),
});
const key = { recipient_id: id, recipient_kind: field.recipientKind, encrypted_key: text.min(1) };

export const EVENT_PAYLOADS = {
  FILE_CREATED: file,
  FILE_VERSION_ADDED: version,
  FILE_MODIFIED: version,
  TOMBSTONE_CREATED: entity,
  FILE_DELETED: entity,
  TOMBSTONE_REMOVED: entity,
  FOLDER_CREATED: z.object({ folder_id: id, ...naming }),
  FOLDER_DELETED: z.object({ folder_id: id }),
  KEY_ENVELOPE_ADDED: z.object({ file_id: id, ...key }),
  FOLDER_KEY_ENVELOPE_ADDED: z.object({ folder_id: id, ...key }),
  FILE_SHARD_MANIFEST: z.object({
    file_id: id,
    version_number: int,
    shard_hashes: field.strings.refine((hashes) => hashes.length > 0, 'must not be empty'),
    signature: z.string(),
  }),
  CONFLICT_RESOLVED: z.object({ file_id: id, keep_version: int.nullish() }),
  ACTIVITY_LOGGED: z.object({
    activity_id: id,
    kind: z.enum([
      'upload',
      'download',
      'delete',
      'restore',
      'purge',
      'rename',
      'move',
      'conflict',
    ]),
    outcome: z.enum(['complete', 'failed']),
    created_at: field.time,
    file_id: optionalId,
    path: text.nullish(),
    detail: text.nullish(),
  }),
  FILE_SHARD_STORED: field.shard.extend({ hash: field.hex32, size_bytes: count.nullish() }),
};

export type EventType = keyof typeof EVENT_PAYLOADS;
export type EventPayloads = { [T in EventType]: z.infer<(typeof EVENT_PAYLOADS)[T]> };

export const isEventType = (type: string): type is EventType => Object.hasOwn(EVENT_PAYLOADS, type);

export const mayEmit = (kind: 'device' | 'node', type: string): boolean =>
  isEventType(type) && (kind === 'node' || type !== 'FILE_SHARD_STORED');

const deletionByFileId = z.looseObject({ file_id: id, entity_id: z.null().optional() });

/** A FILE_DELETED may name only `file_id`. It is logged with the fields that other peers read. */
export function normalisedPayload({ type, payload }: SentEvent): unknown {
  const deletion = type === 'FILE_DELETED' ? deletionByFileId.safeParse(payload).data : undefined;
  return deletion ? { ...deletion, entity_type: 'file', entity_id: deletion.file_id } : payload;
}

// A snapshot's records, and its hash. Each record's fields are declared in hash order.
import { blake3 } from '@noble/hashes/blake3.js';
import { z } from 'zod';
import * as field from './fields.js';

const { id, optionalId, text, int, count, positive, timeIfReadable } = field;
const key = {
  recipient_id: id,
  recipient_kind: field.recipientKind,
  encrypted_key: text,
  created_at: timeIfReadable,
};

export const RECORDS = {
  file_version: z.object({
    file_id: id,
    version_number: positive,
    parent_version_id: int.nullish(),
    conflict_status: field.conflictStatus.nullish(),
    version_hash: field.shortText,
    shard_count: count,
    encrypted_name: text.nullish(),
    parent_folder_id: optionalId,
    conflicted_name: text.nullish(),
  }),
  folder: z.object({
    folder_id: id,
    parent_folder_id: optionalId,
    encrypted_name: text.nullish(),
    created_at: timeIfReadable,
  }),
  key_envelope: z.object({ file_id: id, ...key }),
  folder_key_envelope: z.object({ folder_id: id, ...key }),
  tombstone: field.entity.extend({ deleted_at: field.time }),
  shard_hash: field.shard.extend({ shard_hash: field.hex32 }),
  activity: z.object({
    activity_id: id,
    device_id: text,
    kind: text,
    outcome: text,
    file_id: optionalId,
    path: text.nullish(),
    detail: text.nullish(),
    created_at: timeIfReadable,
  }),
};

export type RecordType = keyof typeof RECORDS;
export type Records = { [T in RecordType]: z.infer<(typeof RECORDS)[T]> };
export const RECORD_TYPES = Object.keys(RECORDS) as RecordType[];

export type RawRecord = Readonly<Record<string, unknown>>;

/** Computes two hashes: with keys in the declared order, which real nodes sign, and with keys as received. */
export class SnapshotHash {
  readonly #ordered = blake3.create();
  readonly #arrival = blake3.create();

  add(type: RecordType, records: readonly RawRecord[]): void {
    const keys = Object.keys(RECORDS[type].shape);
    const inOrder = (record: RawRecord): RawRecord =>
      Object.fromEntries(keys.map((name) => [name, record[name] ?? undefined]));
    const prefix = Buffer.alloc(8);
    prefix.writeBigUInt64BE(BigInt(records.length));
    this.#ordered.update(prefix).update(Buffer.from(JSON.stringify(records.map(inOrder))));
    this.#arrival.update(prefix).update(Buffer.from(JSON.stringify(records)));
  }

  /** Ends the hashing. */
  digests(): string[] {
    return [this.#ordered, this.#arrival].map((hash) => Buffer.from(hash.digest()).toString('hex'));
  }
}

import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { MessageError, parseMessage } from '../protocol/errors.js';
import { count, isPortable, listOf } from '../protocol/fields.js';
import { anyObject, type Incoming } from '../protocol/messages.js';
import { RECORDS, RECORD_TYPES, SnapshotHash } from '../protocol/records.js';
import type { RawRecord, RecordType, Records } from '../protocol/records.js';
import { digestOf } from '../protocol/secrets.js';
import type { Settings } from '../settings.js';
import { stagingIn } from '../store/data-folder.js';

const MAX_RECORDS = 1000;
/** Each chunk takes a file and a little memory, however small it is. */
const MAX_CHUNKS = 100_000;

const chunk = z.object({
  chunk_index: count,
  record_type: z.enum(RECORD_TYPES),
  records: listOf(anyObject, MAX_RECORDS),
});

const invalid = (cause: string): MessageError => new MessageError('validation_error', cause);

/** Checks a snapshot's chunks, and keeps them in files apart from live data. */
export class StagedSnapshot {
  bytes = 0;
  readonly begin: Incoming['snapshot_begin'];
  readonly #dir: string;
  readonly #maxBytes: number;
  readonly #hash = new SnapshotHash();
  readonly #chunks: { readonly type: RecordType; readonly digest: string }[] = [];

  constructor(begin: Incoming['snapshot_begin'], settings: Settings) {
    this.begin = begin;
    this.#maxBytes = settings.max_snapshot_bytes;
    this.#dir = join(stagingIn(settings.data_dir), randomUUID());
    mkdirSync(this.#dir, { recursive: true, mode: 0o700 });
  }

  /** Throws if the chunk must abort the snapshot. Returns false for a repeat, which is ignored. */
  add(payload: unknown): boolean {
    const { chunk_index: index, record_type: type, records } = parseMessage(chunk, payload);
    if (!isPortable(records))
      throw invalid('a record is nested too deeply, or is not Unicode text');
    const json = JSON.stringify(records);
    const digest = digestOf(type + json);
    if (this.#chunks[index]?.digest === digest) return false;
    if (index < this.#chunks.length) throw invalid(`chunk ${index} came again with other records`);
    if (index > this.#chunks.length) throw invalid(`chunk ${this.#chunks.length} is missing`);
    if (index >= this.begin.total_chunks) throw invalid('there are more chunks than total_chunks');
    if (index >= MAX_CHUNKS) throw invalid(`a snapshot may have ${MAX_CHUNKS} chunks at most`);
    this.bytes += Buffer.byteLength(json);
    if (this.bytes > this.#maxBytes)
      throw invalid('the snapshot is larger than max_snapshot_bytes');
    for (const record of records) parseMessage<unknown>(RECORDS[type], record);
    writeFileSync(join(this.#dir, String(index)), json, { mode: 0o600 });
    this.#hash.add(type, records);
    this.#chunks.push({ type, digest });
    return true;
  }

  /** Throws unless the chunks are all there, and hash to what the node has signed. */
  verify(finalHash: string): void {
    if (this.#chunks.length !== this.begin.total_chunks)
      throw invalid('there are fewer chunks than total_chunks');
    if (finalHash !== this.begin.content_hash || !this.#hash.digests().includes(finalHash))
      throw invalid('the hash does not match');
  }

  *chunksOf<Type extends RecordType>(type: Type): Generator<Records[Type][]> {
    for (const [index, staged] of this.#chunks.entries()) {
      if (staged.type !== type) continue;
      const records = JSON.parse(
        readFileSync(join(this.#dir, String(index)), 'utf8'),
      ) as RawRecord[];
      yield records.map((record) => RECORDS[type].parse(record) as Records[Type]);
    }
  }

  discard(): Promise<void> {
    return rm(this.#dir, { recursive: true, force: true });
  }
}

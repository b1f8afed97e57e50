// Format 1: "NRPD", version:u16, count:u32, then entries. The first `count` were written with the
// header, atomically; any after them were appended, and the last of those may be torn by a crash.
// An entry is length:u32, that many bytes (id:32, owner:32, exp:u64, writtenAt:u64, blob), CRC-32:u32.
import { crc32 } from 'node:zlib';
import { sized, u16, u32, u64 } from '../../wire/bytes.js';
import { hexBytes } from '../../wire/ids.js';
import type { PresenceRecord } from './table.js';

const MAGIC_AND_VERSION = Buffer.concat([Buffer.from('NRPD'), u16(1)]);
const HEADER_BYTES = MAGIC_AND_VERSION.length + 4;
const BLOB_AT = 80;

export type Entry = readonly [id: string, record: PresenceRecord];

export const encodeHeader = (count: number): Buffer =>
  Buffer.concat([MAGIC_AND_VERSION, u32(count)]);

export function encodeEntry([id, { owner, exp, writtenAtMs, blob }]: Entry): Buffer {
  const ownerBytes = Buffer.from(owner, 'latin1');
  const blobBytes = Buffer.from(blob, 'latin1');
  const body = Buffer.concat([hexBytes(id), ownerBytes, u64(exp), u64(writtenAtMs), blobBytes]);
  return Buffer.concat([sized(body), u32(crc32(body))]);
}

/** Later entries replace earlier ones. Returns undefined if the file is damaged or foreign. */
export function decodeFile(file: Buffer): Entry[] | undefined {
  if (file.length < HEADER_BYTES || !MAGIC_AND_VERSION.equals(file.subarray(0, 6)))
    return undefined;
  const entries: Entry[] = [];
  for (let at = HEADER_BYTES; at + 4 <= file.length;) {
    const end = at + 4 + file.readUInt32BE(at);
    if (end + 4 > file.length) break;
    const body = file.subarray(at + 4, end);
    if (body.length < BLOB_AT || crc32(body) !== file.readUInt32BE(end)) return undefined;
    entries.push([
      body.toString('hex', 0, 32),
      {
        blob: body.toString('latin1', BLOB_AT),
        exp: Number(body.readBigUInt64BE(64)),
        writtenAtMs: Number(body.readBigUInt64BE(72)),
        owner: body.toString('latin1', 32, 64),
      },
    ]);
    at = end + 4;
  }
  return entries.length < file.readUInt32BE(6) ? undefined : entries;
}

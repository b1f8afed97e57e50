// Builds RendezvousPeers pages from records that are stored already encoded. This is the directory's hot
// path, so it writes bytes directly. A property test checks it against `encodeMessage`.
import { FIELD_HEADER_BYTES, TYPE, writeFieldHeader } from './fields.js';
import { PREFIX_BYTES, writeLengths } from './frame.js';
import { encodeMessage } from './messages.js';
import type { Signed } from './records.js';
import { MAX_FRAME_BYTES } from './rules.js';

const EMPTY_PAGE = encodeMessage('peers', { nextCursor: 0, records: [] });
/** The offsets in a page of its next cursor, its list's length in bytes, and its list's count. */
const CURSOR_AT = 33;
const LIST_LENGTH_AT = 40;
const COUNT_AT = 44;

/** Encodes a record as an element of a page's list, in a string with one character per byte. */
export function pageElement({ record, signature }: Signed): string {
  const signatureAt = PREFIX_BYTES + FIELD_HEADER_BYTES + record.length;
  const element = Buffer.allocUnsafe(signatureAt + FIELD_HEADER_BYTES + signature.length);
  element.writeUInt32BE(element.length - PREFIX_BYTES);
  element.set(record, writeFieldHeader(element, PREFIX_BYTES, 1, TYPE.bytes, record.length));
  element.set(signature, writeFieldHeader(element, signatureAt, 2, TYPE.bytes, signature.length));
  return element.toString('latin1');
}

/** Encodes as many `items` as fit in a frame. They start at `cursor`, in a list of `total`. */
export function encodePage(
  items: readonly { element: string }[],
  cursor: number,
  total: number,
): Buffer {
  let length = EMPTY_PAGE.length;
  let count = 0;
  for (const { element } of items) {
    if (length + element.length > MAX_FRAME_BYTES) break;
    length += element.length;
    count++;
  }
  const packet = Buffer.allocUnsafe(length);
  // Write each element in place: joining them first would create a page's worth of garbage.
  let at = EMPTY_PAGE.copy(packet);
  for (const { element } of items.slice(0, count)) at += packet.write(element, at, 'latin1');
  packet.writeUInt32BE(cursor + count < total ? cursor + count : 0, CURSOR_AT);
  packet.writeUInt32BE(packet.length - COUNT_AT, LIST_LENGTH_AT);
  packet.writeUInt32BE(count, COUNT_AT);
  return writeLengths(packet);
}

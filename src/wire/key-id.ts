// An id that proves its key: a UUID of version 8, with 100 bits of the key's digest and 28 fixed bits.
import { createHash } from 'node:crypto';
import type { NodeId } from './ids.js';
import { rawKey } from './signature.js';

/** The fixed hex digits, which include the UUID's version and variant. */
const MARK = '80dea1d';
const MARK_AT = 12;
const DIGEST_DIGITS = 25;

export function keyIdOf(publicKey: Buffer): NodeId {
  const digest = createHash('sha256')
    .update('nodera key id')
    .update(rawKey(publicKey))
    .digest('hex');
  return (digest.slice(0, MARK_AT) + MARK + digest.slice(MARK_AT, DIGEST_DIGITS)) as NodeId;
}

export const isKeyId = (id: NodeId): boolean => id.startsWith(MARK, MARK_AT);

/** Returns false only for a key id under another key. Any other id needs a record to be checked against. */
export const mayHaveKey = (id: NodeId, publicKey: Buffer): boolean =>
  !isKeyId(id) || id === keyIdOf(publicKey);

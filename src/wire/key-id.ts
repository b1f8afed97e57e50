// A key id is a node id derived from a public key: a version 8 UUID of 100 digest bits and 28 fixed bits.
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

/** True if `id` has the fixed digits or the digest of this key's id, but not both. Any one changed bit gives that. */
export function isDamagedKeyId(id: NodeId, publicKey: Buffer): boolean {
  const remarked = id.slice(0, MARK_AT) + MARK + id.slice(MARK_AT + MARK.length);
  return isKeyId(id) !== (remarked === keyIdOf(publicKey));
}

/** False if `id` is a key id derived from another key. Other ids say nothing about their key, so they pass. */
export const mayHaveKey = (id: NodeId, publicKey: Buffer): boolean =>
  !isKeyId(id) || id === keyIdOf(publicKey);

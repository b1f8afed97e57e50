import { sha256 } from '@noble/hashes/sha2.js';
import type { Namespace, NodeId } from '../wire/ids.js';

/** One key's place under one id in one namespace. */
export interface Claim {
  readonly namespace: Namespace;
  readonly id: NodeId;
  /** The raw public key, one character per byte. */
  readonly key: string;
}

/** The length of a claim's name with the usual 32-byte genesis hash. */
const LONGEST_NAME = 160;

/** Unique to the claim, and of bounded length. Hashing is left for the few that need it. */
export function nameOf({ namespace, id, key }: Claim): string {
  const name = [key, id, namespace].join('');
  if (name.length <= LONGEST_NAME) return name;
  return Buffer.from(sha256(Buffer.from(name, 'latin1'))).toString('latin1');
}

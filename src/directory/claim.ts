import { UUID_BYTES, hexBytes, type Namespace, type NodeId } from '../wire/ids.js';

const KEY_BYTES = 32;

/** One key's place under one id in one namespace. */
export interface Claim {
  readonly namespace: Namespace;
  readonly id: NodeId;
  /** The raw public key, one character per byte. */
  readonly key: string;
}

/** A claim as a compact key for a map: one character per byte. */
export const nameOf = ({ namespace, id, key }: Claim): string =>
  [key, hexBytes(id + namespace).toString('latin1')].join('');

export function claimNamed(name: string): Claim {
  const hex = Buffer.from(name.slice(KEY_BYTES), 'latin1').toString('hex');
  return {
    namespace: hex.slice(2 * UUID_BYTES) as Namespace,
    id: hex.slice(0, 2 * UUID_BYTES) as NodeId,
    key: name.slice(0, KEY_BYTES),
  };
}

import { UUID_BYTES, hexBytes, type Namespace, type NodeId } from '../wire/ids.js';

const KEY_BYTES = 32;

/** Identifies a peer's record: its namespace, its node id and its public key. */
export interface RecordKey {
  readonly namespace: Namespace;
  readonly id: NodeId;
  /** The raw public key, one character per byte. */
  readonly key: string;
}

/** Packs the three into one flat string, with one character per byte, to key a large map. */
export const packKey = ({ namespace, id, key }: RecordKey): string =>
  [key, hexBytes(id + namespace).toString('latin1')].join('');

export function unpackKey(packed: string): RecordKey {
  const hex = Buffer.from(packed.slice(KEY_BYTES), 'latin1').toString('hex');
  return {
    namespace: hex.slice(2 * UUID_BYTES) as Namespace,
    id: hex.slice(0, 2 * UUID_BYTES) as NodeId,
    key: packed.slice(0, KEY_BYTES),
  };
}

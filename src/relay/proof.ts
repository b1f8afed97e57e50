import { hmac } from '@noble/hashes/hmac.js';
import { sha256 } from '@noble/hashes/sha2.js';
import { sized, u64 } from '../wire/bytes.js';
import { genesisHashOf, hexBytes, networkIdOf, type Namespace, type NodeId } from '../wire/ids.js';
import type { Terms } from '../wire/message-types.js';

export interface Grant extends Terms {
  readonly namespace: Namespace;
  readonly peer: NodeId;
}

export function proofOf(key: Uint8Array, grant: Grant): Buffer {
  const covered = Buffer.concat([
    hexBytes(networkIdOf(grant.namespace)),
    sized(genesisHashOf(grant.namespace)),
    hexBytes(grant.peer),
    u64(grant.expiresAtMs),
    u64(grant.maxBytes),
    u64(grant.maxDurationMs),
  ]);
  return Buffer.from(hmac(sha256, key, covered));
}

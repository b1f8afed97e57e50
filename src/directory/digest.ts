import type { NodeId } from '../wire/ids.js';
import type { Lease } from './lease.js';

export const BUCKETS = 1024;
const SIGNATURE_BYTES = 64;

export const bucketOf = (id: NodeId): number => parseInt(id.slice(-3), 16) % BUCKETS;

/**
 * Sums up the live records, so that two copies of the directory can find where they differ. It only
 * detects faults: a peer that forges a collision hides nothing but a difference in its own records.
 */
export class Digest {
  readonly buckets = new Int32Array(BUCKETS);
  total = 0;

  /** Adds a lease that is not in the digest, or removes one that is. */
  toggle({ id, element, address }: Lease): void {
    // A record's signature is as good as a hash of it.
    const start = element.length - SIGNATURE_BYTES;
    let hash = 0;
    for (let i = start; i < start + 8; i++) hash = mix(hash, element.charCodeAt(i));
    for (let i = 0; i < address.length; i++) hash = mix(hash, address.charCodeAt(i));
    const bucket = bucketOf(id);
    this.buckets[bucket] = (this.buckets[bucket] ?? 0) ^ hash;
    this.total ^= hash;
  }
}

/** One step of FNV-1a. */
const mix = (hash: number, byte: number): number => Math.imul(hash ^ byte, 0x01000193);

import type { NodeId } from '../wire/ids.js';
import type { Lease } from './lease.js';

export const BUCKETS = 1024;
const SIGNATURE_BYTES = 64;

export const bucketOf = (id: NodeId): number => parseInt(id.slice(-3), 16) % BUCKETS;

/**
 * A checksum of the live records, by bucket, so that two copies of the directory can find where they
 * differ. It need not be cryptographic: a forged collision hides only the forger's own records.
 */
export class Digest {
  readonly buckets = new Int32Array(BUCKETS);
  total = 0;

  /** Adds a lease that is not in the digest, or removes one that is. */
  toggle({ id, element, address }: Lease): void {
    // The signature already depends on the whole record, so hashing 8 bytes of it is enough.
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

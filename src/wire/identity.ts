import { createPrivateKey, createPublicKey, randomBytes } from 'node:crypto';
import { ed25519 } from '@noble/curves/ed25519.js';
import { hkdf } from '@noble/hashes/hkdf.js';
import { sha256 } from '@noble/hashes/sha2.js';
import { UUID_BYTES, hexBytes, type NodeId } from './ids.js';
import { isDamagedKeyId, keyIdOf } from './key-id.js';
import type { Signed } from './records.js';

const FORMAT_VERSION = 1;
const SEED_BYTES = 32;
const PKCS8_PREFIX = hexBytes('302e020100300506032b657004220420');
const STORED_BYTES = 1 + UUID_BYTES + SEED_BYTES;

export const deriveSecret = (secret: Uint8Array, purpose: string): Buffer =>
  Buffer.from(hkdf(sha256, secret, Buffer.from('nodera-rendezvous'), Buffer.from(purpose), 32));

export class DamagedIdentityError extends RangeError {}

/** A node id and the Ed25519 key that signs for it. Peers and services have the same kind. */
export class Identity {
  readonly id: NodeId;
  readonly #seed: Buffer;
  #publicKey: Buffer | undefined;

  private constructor(seed: Buffer, id?: NodeId) {
    this.#seed = seed;
    this.id = id ?? keyIdOf(this.publicKey);
  }

  /** In the 44-byte X.509 form, the only one that Java peers verify. Deriving it in JavaScript would cost 3 MiB. */
  get publicKey(): Buffer {
    return (this.#publicKey ??= createPublicKey(
      createPrivateKey({ key: this.toPkcs8(), format: 'der', type: 'pkcs8' }),
    ).export({ format: 'der', type: 'spki' }));
  }

  /** The new identity's id is derived from its key. */
  static generate(): Identity {
    return new Identity(randomBytes(SEED_BYTES));
  }

  /** Reads what `toBytes` wrote, which is also the Rust daemon's identity file. Damage to one with a random id cannot be seen. */
  static fromBytes(stored: Uint8Array): Identity {
    const bytes = Buffer.from(stored);
    if (bytes.length !== STORED_BYTES) {
      throw new RangeError(`an identity is ${STORED_BYTES} bytes, and this is ${bytes.length}`);
    }
    if (bytes[0] !== FORMAT_VERSION) {
      throw new RangeError(`identity format ${bytes.readUInt8()} is not known to this version`);
    }
    const id = bytes.toString('hex', 1, 1 + UUID_BYTES) as NodeId;
    const identity = new Identity(bytes.subarray(1 + UUID_BYTES), id);
    if (isDamagedKeyId(id, identity.publicKey))
      throw new DamagedIdentityError('the identity is damaged: its id does not match its key');
    return identity;
  }

  /** The same key, under the id that is derived from it. */
  withKeyId(): Identity {
    return new Identity(this.#seed);
  }

  /** The result contains the private key. */
  toBytes(): Buffer {
    return Buffer.concat([Buffer.of(FORMAT_VERSION), hexBytes(this.id), this.#seed]);
  }

  /** The private key, in PKCS #8 form. */
  toPkcs8(): Buffer {
    return Buffer.concat([PKCS8_PREFIX, this.#seed]);
  }

  /** Derives a 32-byte secret from the private key. The secret reveals nothing about the key. */
  derive(purpose: string): Buffer {
    return deriveSecret(this.#seed, purpose);
  }

  sign(record: Buffer): Signed {
    return { record, signature: Buffer.from(ed25519.sign(record, this.#seed)) };
  }
}

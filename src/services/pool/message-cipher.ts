import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { hmac } from '@noble/hashes/hmac.js';
import { sha256 } from '@noble/hashes/sha2.js';
import { deriveSecret } from '../../wire/identity.js';

const SALT_BYTES = 16;
const TAG_BYTES = 16;
/** The nonce can be fixed, because each message has its own key, derived from its salt. */
const NONCE = Buffer.alloc(12);

/** Encrypts and authenticates JSON messages, under a key derived from the pool's secret. */
export class MessageCipher<T> {
  readonly #key: Buffer;

  constructor(secret: Uint8Array, purpose: string) {
    this.#key = deriveSecret(secret, purpose);
  }

  encrypt(message: T): Buffer {
    const salt = randomBytes(SALT_BYTES);
    const cipher = createCipheriv('aes-256-gcm', hmac(sha256, this.#key, salt), NONCE);
    return Buffer.concat([
      salt,
      cipher.update(JSON.stringify(message)),
      cipher.final(),
      cipher.getAuthTag(),
    ]);
  }

  /** Only a member can make a message that decrypts, so its shape is trusted. */
  decrypt(sealed: Buffer): T | undefined {
    if (sealed.length < SALT_BYTES + TAG_BYTES) return undefined;
    const key = hmac(sha256, this.#key, sealed.subarray(0, SALT_BYTES));
    const cipher = createDecipheriv('aes-256-gcm', key, NONCE).setAuthTag(
      sealed.subarray(-TAG_BYTES),
    );
    const text = cipher.update(sealed.subarray(SALT_BYTES, -TAG_BYTES));
    try {
      cipher.final();
    } catch {
      return undefined;
    }
    return JSON.parse(text.toString()) as T;
  }
}

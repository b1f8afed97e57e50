// AES-256-GCM, with a key of its own for each message. A message is its salt, ciphertext and tag.
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { hmac } from '@noble/hashes/hmac.js';
import { sha256 } from '@noble/hashes/sha2.js';

const SALT_BYTES = 16;
const TAG_BYTES = 16;
/** The nonce can be fixed, because each message's key is derived from its salt. */
const NONCE = Buffer.alloc(12);

export function encrypt(key: Uint8Array, plaintext: Uint8Array | string): Buffer {
  const salt = randomBytes(SALT_BYTES);
  const cipher = createCipheriv('aes-256-gcm', hmac(sha256, key, salt), NONCE);
  return Buffer.concat([salt, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
}

/** Returns undefined unless `encrypt` made the message, with this key. */
export function decrypt(key: Uint8Array, message: Buffer): Buffer | undefined {
  if (message.length < SALT_BYTES + TAG_BYTES) return undefined;
  const messageKey = hmac(sha256, key, message.subarray(0, SALT_BYTES));
  const cipher = createDecipheriv('aes-256-gcm', messageKey, NONCE);
  cipher.setAuthTag(message.subarray(-TAG_BYTES));
  const plaintext = cipher.update(message.subarray(SALT_BYTES, -TAG_BYTES));
  try {
    cipher.final();
  } catch {
    return undefined;
  }
  return plaintext;
}

import { decrypt, encrypt } from '../../util/cipher.js';
import { deriveSecret } from '../../wire/identity.js';

/** Encrypts and authenticates JSON messages, under a key derived from the pool's secret. */
export class MessageCipher<T> {
  readonly #key: Buffer;

  constructor(secret: Uint8Array, purpose: string) {
    this.#key = deriveSecret(secret, purpose);
  }

  encrypt(message: T): Buffer {
    return encrypt(this.#key, JSON.stringify(message));
  }

  /** Only a member can make a message that decrypts, so its shape is trusted. */
  decrypt(encrypted: Buffer): T | undefined {
    const text = decrypt(this.#key, encrypted);
    return text && (JSON.parse(text.toString()) as T);
  }
}

// The Java peer's cipher inside a circuit: AES-256-GCM, with one key for both directions and random nonces.
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';

const NONCE_BYTES = 12;
const TAG_BYTES = 16;
export const OVERHEAD_BYTES = NONCE_BYTES + TAG_BYTES;
/** At least this many of the latest nonces are remembered, and at most twice as many. */
const REMEMBERED_NONCES = 250_000;

/** The format has no message counter, so repeats and reflections are detected by remembering nonces. */
export class MessageCipher {
  readonly #key: Buffer;
  #nonces = new Set<string>();
  #olderNonces = new Set<string>();

  constructor(key: Buffer) {
    this.#key = key;
  }

  /** `nonce` is a parameter for test vectors. */
  seal(message: Uint8Array, nonce = randomBytes(NONCE_BYTES)): Buffer {
    this.#remember(nonce);
    const cipher = createCipheriv('aes-256-gcm', this.#key, nonce);
    return Buffer.concat([nonce, cipher.update(message), cipher.final(), cipher.getAuthTag()]);
  }

  /** Returns undefined if the frame was changed, repeated or reflected. */
  open(frame: Buffer): Buffer | undefined {
    const nonce = frame.subarray(0, NONCE_BYTES);
    if (frame.length < OVERHEAD_BYTES || !this.#remember(nonce)) return undefined;
    const cipher = createDecipheriv('aes-256-gcm', this.#key, nonce).setAuthTag(
      frame.subarray(-TAG_BYTES),
    );
    const message = cipher.update(frame.subarray(NONCE_BYTES, -TAG_BYTES));
    try {
      cipher.final();
    } catch {
      return undefined;
    }
    return message;
  }

  /** Returns false if the nonce has been seen. */
  #remember(nonce: Buffer): boolean {
    const text = nonce.toString('latin1');
    if (this.#nonces.has(text) || this.#olderNonces.has(text)) return false;
    if (this.#nonces.size === REMEMBERED_NONCES)
      [this.#olderNonces, this.#nonces] = [this.#nonces, new Set()];
    this.#nonces.add(text);
    return true;
  }
}

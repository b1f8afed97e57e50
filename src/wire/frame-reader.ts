import { PREFIX_BYTES } from './frame.js';

const NOTHING: Buffer = Buffer.alloc(0);

/**
 * Cuts a byte stream into length-prefixed frames. The buffer doubles as bytes arrive, so time is
 * linear however they are split, and a length prefix alone makes it allocate nothing.
 */
export class FrameReader {
  #buffer = NOTHING;
  #start = 0;
  #end = 0;

  /** Bytes received and not yet taken. */
  get size(): number {
    return this.#end - this.#start;
  }

  /** The memory that those bytes keep alive. */
  get heldBytes(): number {
    return this.#buffer.length;
  }

  /** The length that the next frame's prefix states, or 0 until the whole prefix has arrived. */
  get claimedBytes(): number {
    return this.size < PREFIX_BYTES ? 0 : this.#buffer.readUInt32BE(this.#start);
  }

  get hasFrame(): boolean {
    return this.size >= PREFIX_BYTES + this.claimedBytes;
  }

  push(chunk: Buffer): void {
    if (this.size === 0) {
      this.#buffer = chunk;
      this.#end = chunk.length;
      return;
    }
    if (this.#end + chunk.length > this.#buffer.length) {
      const grown = Buffer.allocUnsafeSlow(2 * this.size + chunk.length);
      this.#end = this.#buffer.copy(grown, 0, this.#start, this.#end);
      this.#start = 0;
      this.#buffer = grown;
    }
    this.#end += chunk.copy(this.#buffer, this.#end);
  }

  peek(): Buffer {
    return this.#buffer.subarray(this.#start, this.#end);
  }

  /** Returns the next frame without its prefix. `hasFrame` must be true. */
  takeFrame(): Buffer {
    const start = this.#start + PREFIX_BYTES;
    const frame = this.#buffer.subarray(start, start + this.claimedBytes);
    this.skip(PREFIX_BYTES + frame.length);
    return frame;
  }

  takeRest(): Buffer {
    const rest = this.peek();
    this.skip(rest.length);
    return rest;
  }

  skip(count: number): void {
    this.#start += count;
    if (this.size > 0) return;
    this.#buffer = NOTHING;
    this.#start = this.#end = 0;
  }
}

import { u64 } from '../../wire/bytes.js';
import { WireError } from '../../wire/rules.js';
import { FRAME, encodeData, encodeFrame } from './frames.js';

/** How far a sender may be ahead of the other application's reading. Each end holds this much at most. */
export const WINDOW_BYTES = 4 * 1024 * 1024;
/** Bounds the overhead of very small writes. */
const MAX_FRAMES = 4096;

export interface Frame {
  readonly bytes: Buffer;
  readonly offset: number;
  /** The stream offset after it. The end of a stream takes up one offset, as in TCP. */
  readonly endOffset: number;
}

/** Keeps each frame until the other end has acknowledged it. */
export class SendBuffer {
  readonly #frames: Frame[] = [];
  /** The memory that the frames keep alive. */
  heldBytes = 0;
  /** The offset of the next byte. */
  offset = 0;
  acknowledged = 0;
  hasEnded = false;
  #limit = WINDOW_BYTES;
  /** Everything below this offset is on a path, or acknowledged. */
  #sent = 0;

  get unsentBytes(): number {
    return this.offset - this.#sent;
  }

  get roomBytes(): number {
    const limit = Math.min(this.#limit, this.acknowledged + WINDOW_BYTES);
    return this.#frames.length < MAX_FRAMES ? limit - this.offset : 0;
  }

  get isComplete(): boolean {
    return this.hasEnded && this.acknowledged === this.offset;
  }

  /** Moves as much as fits from the front of `chunks` into a new frame. That copies it. */
  add(chunks: Buffer[], frameBytes: number): void {
    const maxBytes = Math.min(this.roomBytes, frameBytes);
    const payload: Buffer[] = [];
    let bytes = 0;
    for (const chunk of chunks) {
      if (bytes + chunk.length > maxBytes || payload.length === MAX_FRAMES) break;
      payload.push(chunk);
      bytes += chunk.length;
    }
    chunks.splice(0, payload.length);
    const [large] = chunks;
    if (large && large.length > maxBytes - bytes) {
      payload.push(large.subarray(0, maxBytes - bytes));
      chunks[0] = large.subarray(maxBytes - bytes);
      bytes = maxBytes;
    }
    this.#keep(encodeData(this.offset, payload), bytes);
  }

  end(): void {
    this.hasEnded = true;
    this.#keep(encodeFrame(FRAME.end, u64(this.offset)), 1);
  }

  /** Acknowledgements may arrive out of order, over different paths. */
  acknowledge(received: number, limit = 0): void {
    if (received > this.offset) throw new WireError('more is acknowledged than was sent');
    this.acknowledged = Math.max(this.acknowledged, received);
    this.#limit = Math.max(this.#limit, limit);
    this.#sent = Math.max(this.#sent, received);
    const firstKept = this.#frames.findIndex(({ endOffset }) => endOffset > this.acknowledged);
    for (const { bytes } of this.#frames.splice(0, firstKept === -1 ? Infinity : firstKept))
      this.heldBytes -= bytes.buffer.byteLength;
  }

  /** Makes all that is unacknowledged count as unsent. */
  rewind(): void {
    this.#sent = this.acknowledged;
  }

  /** Returns the next frame to send. One that is sent again is cut to size, since the new path may be slower. */
  next(frameBytes: number): Frame {
    const offset = this.#sent;
    const kept = this.#frames.findLast((frame) => frame.offset <= offset) as Frame;
    const endOffset = (this.#sent = Math.min(kept.endOffset, offset + frameBytes));
    if (offset === kept.offset && endOffset === kept.endOffset) return kept;
    const payload = kept.bytes.subarray(offset - kept.endOffset).subarray(0, endOffset - offset);
    return { bytes: encodeData(offset, [payload]), offset, endOffset };
  }

  #keep(bytes: Buffer, length: number): void {
    this.#frames.push({ bytes, offset: this.offset, endOffset: this.offset + length });
    this.offset += length;
    this.heldBytes += bytes.buffer.byteLength;
  }
}

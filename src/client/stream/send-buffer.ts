import { u64 } from '../../wire/bytes.js';
import { WireError } from '../../wire/rules.js';
import { FRAME, encodeData, encodeFrame } from './frames.js';

/** How far a sender may be ahead of the other application's reading. Each end holds this much at most. */
export const WINDOW_BYTES = 4 * 1024 * 1024;
const MAX_PAYLOAD_BYTES = 256 * 1024;
/** Bounds the overhead of very small writes. */
const MAX_FRAMES = 4096;

export interface SentFrame<Path> {
  bytes: Buffer;
  offset: number;
  /** The stream offset after it. The end of a stream takes up one offset, as in TCP. */
  readonly endOffset: number;
  /** The path on which it was last sent. */
  path?: Path | undefined;
}

/** Keeps each frame until the other end has acknowledged it. */
export class SendBuffer<Path> {
  readonly frames: SentFrame<Path>[] = [];
  /** The offset of the next byte. */
  offset = 0;
  acknowledged = 0;
  hasEnded = false;
  #limit = WINDOW_BYTES;

  get roomBytes(): number {
    const limit = Math.min(this.#limit, this.acknowledged + WINDOW_BYTES);
    return this.frames.length < MAX_FRAMES ? limit - this.offset : 0;
  }

  get isComplete(): boolean {
    return this.hasEnded && this.acknowledged === this.offset;
  }

  /** Moves as much as fits from the front of `chunks` into a new frame. That copies it. */
  add(chunks: Buffer[]): SentFrame<Path> {
    const maxBytes = Math.min(this.roomBytes, MAX_PAYLOAD_BYTES);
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
    return this.#keep(encodeData(this.offset, payload), bytes);
  }

  end(): SentFrame<Path> {
    this.hasEnded = true;
    return this.#keep(encodeFrame(FRAME.end, u64(this.offset)), 1);
  }

  /** Acknowledgements may arrive out of order, over different paths. */
  acknowledge(received: number, limit = 0): void {
    if (received > this.offset) throw new WireError('more is acknowledged than was sent');
    this.acknowledged = Math.max(this.acknowledged, received);
    this.#limit = Math.max(this.#limit, limit);
    const firstKept = this.frames.findIndex(({ endOffset }) => endOffset > this.acknowledged);
    this.frames.splice(0, firstKept === -1 ? Infinity : firstKept);
  }

  /** Drops the acknowledged part of the first frame, so that short-lived paths still make progress. */
  trim(): void {
    const [first] = this.frames;
    if (!first || first.offset === this.acknowledged) return;
    first.offset = this.acknowledged;
    first.bytes = encodeData(first.offset, [first.bytes.subarray(first.offset - first.endOffset)]);
  }

  #keep(bytes: Buffer, length: number): SentFrame<Path> {
    const frame = { bytes, offset: this.offset, endOffset: this.offset + length };
    this.offset += length;
    this.frames.push(frame);
    return frame;
  }
}

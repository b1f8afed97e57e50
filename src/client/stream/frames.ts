// The frames that a path carries inside TLS: a type byte, a 24-bit length, and a body. See docs/streams.md.
import { WireError } from '../../wire/rules.js';

export const FRAME = {
  data: 0,
  end: 1,
  ack: 2,
  ping: 3,
  pong: 4,
  retire: 5,
  reset: 6,
  bye: 7,
  message: 8,
} as const;

const HEADER_BYTES = 4;
const OFFSET_BYTES = 8;
const MAX_CONTROL_BYTES = 4096;
const EMPTY = Buffer.alloc(0);

function header(type: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(HEADER_BYTES);
  bytes.writeUInt32BE(type * 2 ** 24 + length);
  return bytes;
}

export function encodeFrame(type: number, ...body: readonly Buffer[]): Buffer {
  const length = body.reduce((sum, part) => sum + part.length, 0);
  return Buffer.concat([header(type, length), ...body], HEADER_BYTES + length);
}

export function encodeData(offset: number, payload: readonly Buffer[]): Buffer {
  const length = payload.reduce((sum, part) => sum + part.length, OFFSET_BYTES);
  const frame = Buffer.allocUnsafe(HEADER_BYTES + length);
  frame.writeUInt32BE(FRAME.data * 2 ** 24 + length);
  frame.writeUInt32BE(Math.floor(offset / 2 ** 32), HEADER_BYTES);
  let at = frame.writeUInt32BE(offset >>> 0, HEADER_BYTES + 4);
  for (const part of payload) {
    frame.set(part, at);
    at += part.length;
  }
  return frame;
}

export function readOffset(body: Buffer, index = 0): number {
  const at = index * OFFSET_BYTES;
  const isWhole = body.length >= at + OFFSET_BYTES;
  const offset = isWhole ? body.readUInt32BE(at) * 2 ** 32 + body.readUInt32BE(at + 4) : NaN;
  if (!Number.isSafeInteger(offset)) throw new WireError('an offset is missing or too large');
  return offset;
}

/** Returns what has been received, the limit, and the time of arrival, which a peer may leave out. */
export function readAck(body: Buffer): [number, number, number | undefined] {
  const arrivedMs = body.length >= 3 * OFFSET_BYTES ? readOffset(body, 2) : undefined;
  return [readOffset(body), readOffset(body, 1), arrivedMs];
}

export interface FrameHandler {
  /** A payload is passed on in the pieces in which it arrives. */
  data(offset: number, piece: Buffer): void;
  control(type: number, body: Buffer): void;
}

export class FrameParser {
  readonly #handler: FrameHandler;
  /** The start of a frame, which is kept until its header, or a control frame's whole body, has arrived. */
  #partial: Buffer = EMPTY;
  #offset = 0;
  #payloadLeft = 0;

  constructor(handler: FrameHandler) {
    this.#handler = handler;
  }

  /** Throws a WireError for a frame that cannot be valid. */
  push(chunk: Buffer): void {
    let rest = this.#partial.length > 0 ? Buffer.concat([this.#partial, chunk]) : chunk;
    while (rest.length > 0) {
      const usedBytes = this.#payloadLeft > 0 ? this.#readPayload(rest) : this.#readFrame(rest);
      if (usedBytes === 0) break;
      rest = usedBytes === rest.length ? EMPTY : rest.subarray(usedBytes);
    }
    this.#partial = rest;
  }

  #readPayload(bytes: Buffer): number {
    const piece = bytes.length > this.#payloadLeft ? bytes.subarray(0, this.#payloadLeft) : bytes;
    const { length } = piece;
    const offset = this.#offset;
    this.#offset += length;
    this.#payloadLeft -= length;
    this.#handler.data(offset, piece);
    return length;
  }

  #readFrame(bytes: Buffer): number {
    if (bytes.length < HEADER_BYTES) return 0;
    const type = bytes.readUInt8();
    const length = bytes.readUIntBE(1, 3);
    const isData = type === FRAME.data;
    if (isData ? length <= OFFSET_BYTES : length > MAX_CONTROL_BYTES)
      throw new WireError('a frame has a wrong length');
    const end = HEADER_BYTES + (isData ? OFFSET_BYTES : length);
    if (bytes.length < end) return 0;
    const body = bytes.subarray(HEADER_BYTES, end);
    if (isData) {
      this.#offset = readOffset(body);
      this.#payloadLeft = length - OFFSET_BYTES;
    } else {
      this.#handler.control(type, body);
    }
    return end;
  }
}

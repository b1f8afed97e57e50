// The tunnel's frames, inside a stream: a type byte, a u32 connection id and a 24-bit value. See docs/tunnel.md.

/** Only `data` has a payload, because release 1.0.0 could not skip that of a type that it does not know. */
export const TYPE = {
  data: 0,
  open: 1,
  end: 2,
  reset: 3,
  credit: 4,
  firstPort: 5,
  service: 6,
  datagram: 7,
  place: 8,
  full: 9,
} as const;

/** The value of a `reset` frame. */
export const RESET = { plain: 0, serviceDown: 1, refused: 2 } as const;

export const HEADER_BYTES = 8;
const EMPTY = Buffer.alloc(0);

export function encodeHeader(type: number, id: number, value = 0): Buffer {
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  header.writeUIntBE(value, header.writeUInt32BE(id, header.writeUInt8(type)), 3);
  return header;
}

export interface TunnelFrameHandler {
  /** A payload is passed on in the pieces in which it arrives. */
  data(id: number, piece: Buffer): void;
  control(type: number, id: number, value: number): void;
}

export class TunnelFrameParser {
  readonly #handler: TunnelFrameHandler;
  #partialHeader: Buffer = EMPTY;
  #id = 0;
  #payloadLeft = 0;

  constructor(handler: TunnelFrameHandler) {
    this.#handler = handler;
  }

  push(chunk: Buffer): void {
    const bytes =
      this.#partialHeader.length > 0 ? Buffer.concat([this.#partialHeader, chunk]) : chunk;
    let at = 0;
    while (at + (this.#payloadLeft > 0 ? 1 : HEADER_BYTES) <= bytes.length) {
      const length = Math.min(this.#payloadLeft, bytes.length - at);
      if (length > 0) {
        this.#payloadLeft -= length;
        this.#handler.data(
          this.#id,
          length === bytes.length ? bytes : bytes.subarray(at, at + length),
        );
      } else {
        this.#readHeader(bytes, at);
      }
      at += length || HEADER_BYTES;
    }
    this.#partialHeader = at < bytes.length ? bytes.subarray(at) : EMPTY;
  }

  #readHeader(bytes: Buffer, at: number): void {
    const type = bytes.readUInt8(at);
    const value = bytes.readUIntBE(at + 5, 3);
    this.#id = bytes.readUInt32BE(at + 1);
    if (type === TYPE.data) this.#payloadLeft = value;
    else this.#handler.control(type, this.#id, value);
  }
}

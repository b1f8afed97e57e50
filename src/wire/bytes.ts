// Big-endian integers and length-prefixed byte strings, written and read in order.
import { WireError, javaInt, javaLong, utf8 } from './rules.js';

const JAVA_LONG_MAX = 2n ** 63n - 1n;

function unsigned(value: number, width: number): Buffer {
  const bytes = Buffer.allocUnsafe(width);
  bytes.writeUIntBE(value, 0, width);
  return bytes;
}

export const u8 = (value: number): Buffer => unsigned(value, 1);
export const u16 = (value: number): Buffer => unsigned(value, 2);
export const u32 = (value: number): Buffer => unsigned(value, 4);

/** A bigint is written as it is; a number is a time or an amount, and is clamped to a Java long. */
export function u64(value: number | bigint): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigUInt64BE(
    typeof value === 'number' && value >= 2 ** 63 ? JAVA_LONG_MAX : BigInt(value),
  );
  return bytes;
}

export const sized = (value: Uint8Array): Buffer => Buffer.concat([u32(value.length), value]);
export const counted = (items: readonly Uint8Array[]): Buffer =>
  Buffer.concat([u32(items.length), ...items]);

export class ByteReader {
  readonly #bytes: Buffer;
  #at = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  u8(): number {
    return this.#bytes.readUInt8(this.#skip(1));
  }

  u16(): number {
    return this.#bytes.readUInt16BE(this.#skip(2));
  }

  int(): number {
    return javaInt(this.#bytes.readUInt32BE(this.#skip(4)));
  }

  long(): number {
    return javaLong(this.#bytes, this.#skip(8));
  }

  bigint(): bigint {
    return this.#bytes.readBigUInt64BE(this.#skip(8));
  }

  double(): number {
    return this.#bytes.readDoubleBE(this.#skip(8));
  }

  hex(length: number): string {
    return this.#bytes.toString('hex', this.#skip(length), this.#at);
  }

  sized(): Buffer {
    return this.#bytes.subarray(this.#skip(this.int()), this.#at);
  }

  text(): string {
    return utf8(this.sized());
  }

  /** Reads a count and then the items. It allocates per item read, so a forged count wastes no memory. */
  list<T>(readItem: (reader: this) => T): T[] {
    const items: T[] = [];
    for (let left = this.int(); left > 0; left--) items.push(readItem(this));
    return items;
  }

  finish(): void {
    if (this.#at !== this.#bytes.length) throw new WireError('bytes are left over');
  }

  #skip(length: number): number {
    const start = this.#at;
    if (length > this.#bytes.length - start) throw new WireError('a value is cut short');
    this.#at += length;
    return start;
  }
}

// The body of every message is a sequence, or "run", of `id, type, length, value` fields.
import { ByteReader, counted, sized, u16, u32, u64, u8 } from './bytes.js';
import { UUID_BYTES, hexBytes } from './ids.js';
import { WireError, javaLong, enumValue, utf8 } from './rules.js';

export const TYPE = {
  u16: 2,
  u32: 3,
  u64: 4,
  bool: 5,
  bytes: 6,
  text: 7,
  nested: 8,
  list: 9,
} as const;
/** The width in bytes of each type, by its number. Types from `bytes` on have no fixed width. */
const WIDTHS = [undefined, 1, 2, 4, 8, 1];
export const FIELD_HEADER_BYTES = 7;
/** No message has a known field id above this, so higher ones are checked but not indexed. */
const HIGHEST_KNOWN_ID = 7;
const NOTHING = Buffer.alloc(0);
const ZEROS = Buffer.alloc(UUID_BYTES);

/** Returns the offset at which the field's value goes. */
export function writeFieldHeader(
  bytes: Buffer,
  at: number,
  id: number,
  type: number,
  length: number,
): number {
  bytes.writeUInt16BE(id, at);
  bytes.writeUInt8(type, at + 2);
  return bytes.writeUInt32BE(length, at + 3);
}

function encode(id: number, type: number, value: Uint8Array): Buffer {
  const bytes = Buffer.allocUnsafe(FIELD_HEADER_BYTES + value.length);
  bytes.set(value, writeFieldHeader(bytes, 0, id, type, value.length));
  return bytes;
}

/** Encodes one element of a list field. */
export const listElement = (fields: readonly Buffer[]): Buffer => sized(Buffer.concat(fields));

export const field = {
  u16: (id: number, value: number) => encode(id, TYPE.u16, u16(value)),
  u32: (id: number, value: number) => encode(id, TYPE.u32, u32(value)),
  u64: (id: number, value: number | bigint) => encode(id, TYPE.u64, u64(value)),
  bool: (id: number, value: boolean) => encode(id, TYPE.bool, u8(Number(value))),
  bytes: (id: number, value: Uint8Array) => encode(id, TYPE.bytes, value),
  uuid: (id: number, hex: string) => encode(id, TYPE.bytes, hexBytes(hex)),
  text: (id: number, value: string) => encode(id, TYPE.text, Buffer.from(value)),
  nested: (id: number, fields: readonly Buffer[]) => encode(id, TYPE.nested, Buffer.concat(fields)),
  list: (id: number, elements: readonly Buffer[]) => encode(id, TYPE.list, counted(elements)),
};

/** Checks the run's structure once; each getter then checks its own field. An absent field reads as zero. */
export class Fields {
  readonly #run: Buffer;
  readonly #offsets: (number | undefined)[] = [];

  constructor(run: Buffer) {
    this.#run = run;
    let previousId = -1;
    for (let at = 0; at < run.length; at = this.#endOf(at)) {
      if (run.length - at < FIELD_HEADER_BYTES) throw new WireError('bytes are left over');
      const id = run.readUInt16BE(at);
      const type = run.readUInt8(at + 2);
      const length = run.readUInt32BE(at + 3);
      if (id <= previousId) throw new WireError(`field ${id} is out of order`);
      if (type === 0 || type > TYPE.list) throw new WireError(`field ${id} has an unknown type`);
      if ((WIDTHS[type] ?? length) !== length) throw new WireError(`field ${id} has a wrong width`);
      if (this.#endOf(at) > run.length) throw new WireError(`field ${id} is cut short`);
      if (id <= HIGHEST_KNOWN_ID) this.#offsets[id] = at;
      previousId = id;
    }
  }

  has(id: number): boolean {
    return this.#offsets[id] !== undefined;
  }

  u16(id: number): number {
    return this.#value(id, TYPE.u16, ZEROS).readUInt16BE();
  }

  u32(id: number): number {
    return this.#value(id, TYPE.u32, ZEROS).readUInt32BE();
  }

  u64(id: number): bigint {
    return this.#value(id, TYPE.u64, ZEROS).readBigUInt64BE();
  }

  long(id: number): number {
    return javaLong(this.#value(id, TYPE.u64, ZEROS), 0);
  }

  bool(id: number): boolean {
    return enumValue([false, true], this.#value(id, TYPE.bool, ZEROS).readUInt8());
  }

  /** A view of the frame: copy it before keeping it. */
  bytes(id: number): Buffer {
    return this.#value(id, TYPE.bytes, NOTHING);
  }

  uuid(id: number): string {
    const value = this.#value(id, TYPE.bytes, ZEROS);
    if (value.length !== UUID_BYTES) throw new WireError(`field ${id} is not a uuid`);
    return value.toString('hex');
  }

  text(id: number): string {
    return utf8(this.#value(id, TYPE.text, NOTHING));
  }

  nested(id: number): Fields {
    return new Fields(this.#value(id, TYPE.nested, NOTHING));
  }

  /** `read` gets each element's run of fields, still unchecked. */
  list<T>(id: number, read: (element: Buffer) => T): T[] {
    if (!this.has(id)) return [];
    const reader = new ByteReader(this.#value(id, TYPE.list, NOTHING));
    const items = reader.list(() => read(reader.sized()));
    reader.finish();
    return items;
  }

  /** Returns the run with one field inserted or replaced, and every other byte unchanged. */
  with(id: number, encoded: Buffer): Buffer[] {
    const run = this.#run;
    let at = 0;
    while (at < run.length && run.readUInt16BE(at) < id) at = this.#endOf(at);
    return [run.subarray(0, at), encoded, run.subarray(this.has(id) ? this.#endOf(at) : at)];
  }

  #endOf(at: number): number {
    return at + FIELD_HEADER_BYTES + this.#run.readUInt32BE(at + 3);
  }

  #value(id: number, type: number, whenAbsent: Buffer): Buffer {
    const at = this.#offsets[id];
    if (at === undefined) return whenAbsent;
    if (this.#run[at + 2] !== type) throw new WireError(`field ${id} has the wrong type`);
    return this.#run.subarray(at + FIELD_HEADER_BYTES, this.#endOf(at));
  }
}

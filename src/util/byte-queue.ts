const BLOCK_BYTES = 4096;

/** Copies a piece that is under half of its memory, since a slice keeps the whole of that alive. */
export function compact(piece: Buffer): Buffer {
  if (2 * piece.length >= piece.buffer.byteLength) return piece;
  const copy = Buffer.allocUnsafeSlow(piece.length);
  piece.copy(copy);
  return copy;
}

/** Bytes that wait. However small the pieces, it holds at most four times their length in memory, and one read. */
export class ByteQueue {
  length = 0;
  /** The memory that the pieces keep alive. */
  heldBytes = 0;
  readonly #pieces: Buffer[] = [];
  /** Small pieces are copied into this block, for as long as it is the last piece. */
  #block: Buffer | undefined;

  push(piece: Buffer): void {
    const last = this.#pieces.at(-1);
    this.length += piece.length;
    // The first piece is seldom kept for long, so it is not worth a copy.
    if (!last) this.#add(piece);
    else if (piece.length >= BLOCK_BYTES / 2) this.#add(compact(piece));
    else this.#append(last, piece);
  }

  /** Removes the first piece, or the start of it. */
  take(maxBytes = Infinity): Buffer | undefined {
    const [first] = this.#pieces;
    if (!first) return undefined;
    this.length -= Math.min(first.length, maxBytes);
    if (first.length > maxBytes) {
      this.#pieces[0] = first.subarray(maxBytes);
      return first.subarray(0, maxBytes);
    }
    this.#pieces.shift();
    this.heldBytes -= first.buffer.byteLength;
    if (this.#pieces.length === 0) this.#block = undefined;
    return first;
  }

  takeAll(): Buffer[] {
    this.length = this.heldBytes = 0;
    this.#block = undefined;
    return this.#pieces.splice(0);
  }

  #add(piece: Buffer, block?: Buffer): void {
    this.#pieces.push(piece);
    this.#block = block;
    this.heldBytes += piece.buffer.byteLength;
  }

  #append(last: Buffer, piece: Buffer): void {
    const end = last.byteOffset + last.length;
    if (this.#block && end + piece.length <= BLOCK_BYTES) {
      const joined = this.#block.subarray(last.byteOffset, end + piece.copy(this.#block, end));
      this.#pieces[this.#pieces.length - 1] = joined;
    } else {
      const block = Buffer.allocUnsafeSlow(BLOCK_BYTES);
      this.#add(block.subarray(0, piece.copy(block)), block);
    }
  }
}

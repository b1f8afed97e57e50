import { ByteQueue, compact } from '../../util/byte-queue.js';
import { WireError } from '../../wire/rules.js';
import { WINDOW_BYTES } from './send-buffer.js';

/** What V8 needs for a piece, besides its bytes. */
const PIECE_COST_BYTES = 400;
const MAX_EARLY_PIECES = 8192;

interface Piece {
  readonly offset: number;
  readonly bytes: Buffer;
}

/** Puts what arrives over several paths in order, drops repeats, and holds it until the application reads. */
export class ReceiveBuffer {
  /** Every byte below this offset has arrived. */
  #offset = 0;
  #endOffset = Infinity;
  #takenBytes = 0;
  readonly #ready = new ByteQueue();
  /** What a new path has brought before the old one's last bytes, in order of offset. */
  readonly #early: Piece[] = [];
  #earlyBytes = 0;

  get heldBytes(): number {
    return this.#ready.heldBytes + 2 * this.#earlyBytes + PIECE_COST_BYTES * this.#early.length;
  }

  get bytes(): number {
    return this.#offset;
  }

  /** The offset to acknowledge, in which the end counts as one. */
  get received(): number {
    return this.#offset + Number(this.isComplete);
  }

  /** The other end may send up to this offset. */
  get limit(): number {
    return this.#takenBytes + WINDOW_BYTES;
  }

  get isComplete(): boolean {
    return this.#offset === this.#endOffset;
  }

  add(offset: number, bytes: Buffer): void {
    if (offset + bytes.length > Math.min(this.limit, this.#endOffset))
      throw new WireError('data is past the limit');
    if (offset > this.#offset) {
      this.#keepEarly({ offset, bytes });
      return;
    }
    this.#append({ offset, bytes });
    for (let next = this.#early[0]; next && next.offset <= this.#offset; next = this.#early[0]) {
      this.#early.shift();
      this.#earlyBytes -= next.bytes.length;
      this.#append(next);
    }
  }

  end(offset: number): void {
    const isValid =
      this.#endOffset === Infinity ? offset >= this.#offset : offset === this.#endOffset;
    if (!isValid) throw new WireError('the end is in the wrong place');
    this.#endOffset = offset;
  }

  take(): Buffer | undefined {
    const bytes = this.#ready.take();
    this.#takenBytes += bytes?.length ?? 0;
    return bytes;
  }

  #keepEarly(piece: Piece): void {
    // The sender sends it all again once this path has been dropped.
    if (this.#early.length >= MAX_EARLY_PIECES || this.#earlyBytes > 2 * WINDOW_BYTES) {
      throw new WireError('too much is out of order');
    }
    const position = this.#early.findLastIndex(({ offset }) => offset <= piece.offset) + 1;
    this.#early.splice(position, 0, { offset: piece.offset, bytes: compact(piece.bytes) });
    this.#earlyBytes += piece.bytes.length;
  }

  #append({ offset, bytes }: Piece): void {
    if (offset + bytes.length <= this.#offset) return;
    const fresh = offset < this.#offset ? bytes.subarray(this.#offset - offset) : bytes;
    this.#offset += fresh.length;
    this.#ready.push(fresh);
  }
}

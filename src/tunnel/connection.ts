import { READ_BYTES } from '../net/transport/conn.js';
import { ByteQueue } from '../util/byte-queue.js';
import { HEADER_BYTES, TYPE, encodeHeader } from './frames.js';
import { LocalSocket, PROMPT_BYTES, type SocketOwner } from './local-socket.js';
import type { Port } from './services.js';
import { SOCKET_COST_BYTES, Substream, type SubstreamOwner } from './substream.js';

/** Each connection may send this much before it gets any credit. */
export const FIRST_WINDOW_BYTES = 64 * 1024;

/** One TCP connection through the tunnel. It has its own credit, so that a stalled one holds up no other. */
export class Connection extends Substream implements SocketOwner {
  readonly socket = new LocalSocket(this);
  readonly #owner: SubstreamOwner;
  readonly #input = new ByteQueue();
  /** What may still be sent. A piece that starts within it is sent whole. */
  #creditBytes = FIRST_WINDOW_BYTES;
  /** What the other end may still send. */
  #grantedBytes = FIRST_WINDOW_BYTES;
  #windowBytes = FIRST_WINDOW_BYTES;
  #unwrittenBytes = 0;
  /** A guest's `open` waits for the connection's first turn, so one that is aborted before then costs nothing. */
  #isOpenDue: boolean;
  #inputEnd: 'open' | 'due' | 'sent' = 'open';
  #hasReceivedEnd = false;
  #isSocketClosed = false;
  #isReset = false;

  constructor(id: number, port: Port, owner: SubstreamOwner, isOpenDue: boolean) {
    super(id, port);
    this.#owner = owner;
    this.#isOpenDue = isOpenDue;
  }

  get heldBytes(): number {
    return SOCKET_COST_BYTES + this.#input.heldBytes + this.socket.heldBytes;
  }

  get isAttached(): boolean {
    return this.socket.isAttached;
  }

  /** Both ends have ended it, so all that is left is to pass on what has arrived. */
  get isComplete(): boolean {
    return this.#hasReceivedEnd && this.#inputEnd === 'sent';
  }

  get dueBytes(): number {
    const { length } = this.#input;
    if (length > 0) return this.#creditBytes > 0 ? HEADER_BYTES + length : 0;
    return this.#isOpenDue || this.#inputEnd === 'due' ? HEADER_BYTES : 0;
  }

  get wantsInput(): boolean {
    return this.#input.length < Math.min(this.#creditBytes, this.#owner.readAheadBytes);
  }

  protected fill(add: (part: Buffer) => void, leftBytes: () => number): void {
    if (this.#isOpenDue) add(encodeHeader(TYPE.open, this.id, this.port));
    this.#isOpenDue = false;
    while (this.#creditBytes > 0 && leftBytes() > HEADER_BYTES) {
      const piece = this.#input.take(Math.min(leftBytes() - HEADER_BYTES, READ_BYTES));
      if (!piece) break;
      this.#creditBytes -= piece.length;
      add(encodeHeader(TYPE.data, this.id, piece.length));
      add(piece);
    }
    if (this.#inputEnd === 'due' && this.#input.length === 0) {
      add(encodeHeader(TYPE.end, this.id));
      this.#inputEnd = 'sent';
      if (this.#isSocketClosed) this.#owner.closed(this);
    }
    this.socket.regulate();
  }

  receive(piece: Buffer): boolean {
    this.#grantedBytes -= piece.length;
    if (this.#grantedBytes < -READ_BYTES || this.#hasReceivedEnd) return false;
    this.#unwrittenBytes += piece.length;
    this.socket.write(piece);
    return true;
  }

  control(type: number, value: number): boolean {
    if (type === TYPE.end) {
      this.#hasReceivedEnd = true;
      this.socket.end();
    } else if (type === TYPE.credit) {
      this.#creditBytes += value;
      this.socket.regulate();
      this.#owner.wantsTurn(this, 0);
    }
    return type !== TYPE.datagram;
  }

  reset(tellsOtherEnd: boolean, cause?: number): void {
    if (this.#isReset) return;
    this.#isReset = true;
    const frames: Buffer[] = [];
    if (tellsOtherEnd && !this.#isOpenDue) {
      // The last few bytes are often the reason for the reset. More than that would hold up the others.
      if (this.#input.length <= PROMPT_BYTES && this.#inputEnd === 'open')
        this.takeTurn(frames, Infinity);
      frames.push(encodeHeader(TYPE.reset, this.id, cause));
    }
    this.#input.takeAll();
    this.socket.reset();
    this.#owner.closed(this);
    this.#owner.sendFirst(...frames);
  }

  read(chunk: Buffer): void {
    if (this.#isReset) return;
    this.#input.push(chunk);
    this.#owner.wantsTurn(this, chunk.length);
    if (!this.wantsInput) this.socket.regulate();
  }

  readEnd(): void {
    if (this.#isReset) return;
    this.#inputEnd = 'due';
    this.#owner.wantsTurn(this, 0);
  }

  /** The window doubles for as long as the reader keeps up. */
  written(bytes: number): void {
    this.#unwrittenBytes -= bytes;
    const outstandingBytes = this.#grantedBytes + this.#unwrittenBytes;
    if (outstandingBytes > 0.75 * this.#windowBytes || this.#isReset || this.#hasReceivedEnd)
      return;
    this.#windowBytes = Math.min(2 * this.#windowBytes, this.#owner.maxWindowBytes);
    const creditBytes = this.#windowBytes - outstandingBytes;
    if (creditBytes <= 0) return;
    this.#grantedBytes += creditBytes;
    this.#owner.sendFirst(encodeHeader(TYPE.credit, this.id, creditBytes));
  }

  closed(isClean: boolean): void {
    this.#isSocketClosed = true;
    if (!isClean) this.reset(true);
    else if (this.#inputEnd === 'sent') this.#owner.closed(this);
  }
}

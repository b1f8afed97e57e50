import { READ_BYTES } from '../net/transport/conn.js';
import { ByteQueue } from '../util/byte-queue.js';
import { HEADER_BYTES, TYPE, encodeHeader } from './frames.js';
import { LocalSocket, PROMPT_BYTES, type SocketOwner } from './local-socket.js';

/** Each connection may send this much before it gets any credit. */
export const FIRST_WINDOW_BYTES = 64 * 1024;
/** Roughly what a socket and its objects need. */
export const CONNECTION_COST_BYTES = 8 * 1024;
/** What a connection has sent counts for half as much after this long. */
const HALF_LIFE_MS = 250;

export interface ConnectionOwner {
  /** The most that one connection may have in flight towards this end just now. */
  readonly maxWindowBytes: number;
  /** How much input a connection keeps ready for its turn. */
  readonly readAheadBytes: number;
  /** The connection has something to send. `readBytes` is how much of that it has just read. */
  wantsTurn(connection: Connection, readBytes: number): void;
  /** Sends these ahead of all data. */
  sendFirst(...frames: Buffer[]): void;
  closed(connection: Connection): void;
}

/** One TCP connection through the tunnel. It has its own credit, so that a stalled one holds up no other. */
export class Connection implements SocketOwner {
  readonly id: number;
  readonly socket = new LocalSocket(this);
  readonly #owner: ConnectionOwner;
  readonly #input = new ByteQueue();
  /** What may still be sent. A piece that starts within it is sent whole. */
  #creditBytes = FIRST_WINDOW_BYTES;
  /** What the other end may still send. */
  #grantedBytes = FIRST_WINDOW_BYTES;
  #windowBytes = FIRST_WINDOW_BYTES;
  #unwrittenBytes = 0;
  #recent = { bytes: 0, atMs: 0 };
  /** A guest's `open` waits for the connection's first turn, so one that is aborted before then costs nothing. */
  #isOpenDue: boolean;
  #inputEnd: 'open' | 'due' | 'sent' = 'open';
  #hasReceivedEnd = false;
  #isSocketClosed = false;
  #isReset = false;

  constructor(id: number, owner: ConnectionOwner, isOpenDue: boolean) {
    this.id = id;
    this.#owner = owner;
    this.#isOpenDue = isOpenDue;
  }

  get heldBytes(): number {
    return CONNECTION_COST_BYTES + this.#input.heldBytes + this.socket.heldBytes;
  }

  /** About how much it would send in an unlimited turn. It is 0 if it has nothing that it may send. */
  get dueBytes(): number {
    const { length } = this.#input;
    if (length > 0) return this.#creditBytes > 0 ? HEADER_BYTES + length : 0;
    return this.#isOpenDue || this.#inputEnd === 'due' ? HEADER_BYTES : 0;
  }

  get wantsInput(): boolean {
    return this.#input.length < Math.min(this.#creditBytes, this.#owner.readAheadBytes);
  }

  /** How much it has sent lately. */
  recentBytes(nowMs: number): number {
    return this.#recent.bytes / 2 ** ((nowMs - this.#recent.atMs) / HALF_LIFE_MS);
  }

  /** Appends its frames to `frames`, and returns their length, which is about `maxBytes` at most. */
  takeTurn(frames: Buffer[], maxBytes: number, nowMs: number): number {
    let bytes = 0;
    const add = (part: Buffer): void => {
      frames.push(part);
      bytes += part.length;
    };
    if (this.#isOpenDue) add(encodeHeader(TYPE.open, this.id));
    this.#isOpenDue = false;
    while (this.#creditBytes > 0 && bytes + HEADER_BYTES < maxBytes) {
      const piece = this.#input.take(Math.min(maxBytes - bytes - HEADER_BYTES, READ_BYTES));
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
    this.#recent = { bytes: this.recentBytes(nowMs) + bytes, atMs: nowMs };
    this.socket.regulate();
    return bytes;
  }

  /** Returns false if the other end has sent more than it may. */
  receive(piece: Buffer): boolean {
    this.#grantedBytes -= piece.length;
    if (this.#grantedBytes < -READ_BYTES || this.#hasReceivedEnd) return false;
    this.#unwrittenBytes += piece.length;
    this.socket.write(piece);
    return true;
  }

  receiveEnd(): void {
    this.#hasReceivedEnd = true;
    this.socket.end();
  }

  addCredit(bytes: number): void {
    this.#creditBytes += bytes;
    this.socket.regulate();
    this.#owner.wantsTurn(this, 0);
  }

  reset(tellsOtherEnd: boolean): void {
    if (this.#isReset) return;
    this.#isReset = true;
    const frames: Buffer[] = [];
    if (tellsOtherEnd && !this.#isOpenDue) {
      // The last few bytes are often the reason for the reset. More than that would hold up the others.
      if (this.#input.length <= PROMPT_BYTES && this.#inputEnd === 'open')
        this.takeTurn(frames, Infinity, this.#recent.atMs);
      frames.push(encodeHeader(TYPE.reset, this.id));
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

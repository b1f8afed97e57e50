import type { Socket } from 'node:net';
import { READ_BYTES } from '../net/transport/conn.js';
import { reset } from '../net/transport/tcp.js';
import { ignore } from '../util/errors.js';
import { TYPE } from './frames.js';

/** Each connection may send this much before it gets any credit. */
export const FIRST_WINDOW_BYTES = 64 * 1024;

export interface ConnectionOwner {
  /** The most that one connection may have in flight towards this end just now. */
  readonly maxWindowBytes: number;
  /** Returns false if the stream is backed up. The owner then calls `resume` when it has drained. */
  sendData(connection: Connection, chunk: Buffer): boolean;
  send(type: number, id: number, value?: number): void;
  closed(connection: Connection): void;
}

/** One TCP connection through the tunnel. It has its own credit, so that a stalled one holds up no other. */
export class Connection {
  readonly id: number;
  readonly #owner: ConnectionOwner;
  /** Undefined while the service is being dialled. */
  #socket: Socket | undefined;
  /** What may still be sent. A read that starts within it is sent whole. */
  #creditBytes = FIRST_WINDOW_BYTES;
  /** What the other end may still send. */
  #grantedBytes = FIRST_WINDOW_BYTES;
  #windowBytes = FIRST_WINDOW_BYTES;
  #unwrittenBytes = 0;
  /** Pieces that have arrived in this event loop iteration, which then leave in one system call. */
  #batch: Buffer[] = [];
  #isStreamBackedUp = false;
  #hasSentEnd = false;
  #hasReceivedEnd = false;
  #isReset = false;

  constructor(id: number, owner: ConnectionOwner) {
    this.id = id;
    this.#owner = owner;
  }

  attach(socket: Socket): void {
    this.#socket = socket.on('error', ignore);
    if (this.#isReset || socket.destroyed) {
      this.reset(true);
      reset(socket);
      return;
    }
    socket.on('data', (chunk: Buffer) => this.#read(socket, chunk));
    socket.on('end', () => this.#readEnd(socket));
    socket.on('close', (hadError) => {
      if (hadError || !this.#hasSentEnd) this.reset(true);
      else this.#owner.closed(this);
    });
    this.#flush();
    this.resume();
  }

  /** Returns false if the other end has sent more than it may. */
  receive(piece: Buffer): boolean {
    this.#grantedBytes -= piece.length;
    this.#unwrittenBytes += piece.length;
    if (this.#batch.push(piece) === 1) setImmediate(() => this.#flush());
    return this.#grantedBytes >= -READ_BYTES && !this.#hasReceivedEnd;
  }

  receiveEnd(): void {
    this.#hasReceivedEnd = true;
    this.#flush();
  }

  addCredit(bytes: number): void {
    this.#creditBytes += bytes;
    if (!this.#isStreamBackedUp) this.resume();
  }

  resume(): void {
    this.#isStreamBackedUp = false;
    if (this.#creditBytes > 0) this.#socket?.resume();
  }

  reset(tellsOtherEnd: boolean): void {
    if (this.#isReset) return;
    // What arrived before a reset is often the reason for it, such as an error page.
    this.#flush();
    this.#isReset = true;
    if (tellsOtherEnd) this.#owner.send(TYPE.reset, this.id);
    if (this.#socket) reset(this.#socket);
    this.#owner.closed(this);
  }

  #read(socket: Socket, chunk: Buffer): void {
    this.#creditBytes -= chunk.length;
    this.#isStreamBackedUp = !this.#owner.sendData(this, chunk);
    if (this.#isStreamBackedUp || this.#creditBytes <= 0) socket.pause();
  }

  #readEnd(socket: Socket): void {
    const sendEnd = (error?: Error | null): void => {
      if (error || this.#isReset) return;
      this.#hasSentEnd = true;
      this.#owner.send(TYPE.end, this.id);
    };
    // libuv reports a reset right behind data as an end. An empty write fails only after a reset.
    if (socket.writable && socket.writableLength === 0) socket.write('', sendEnd);
    else sendEnd();
  }

  #flush(): void {
    const socket = this.#socket;
    if (!socket?.writable) return;
    const batch = this.#batch;
    const bytes = batch.reduce((sum, piece) => sum + piece.length, 0);
    this.#batch = [];
    socket.cork();
    for (const [i, piece] of batch.entries())
      socket.write(piece, i === batch.length - 1 ? () => this.#written(bytes) : undefined);
    socket.uncork();
    if (this.#hasReceivedEnd) socket.end();
  }

  /** The window doubles for as long as the reader keeps up. */
  #written(bytes: number): void {
    this.#unwrittenBytes -= bytes;
    const outstandingBytes = this.#grantedBytes + this.#unwrittenBytes;
    if (outstandingBytes > 0.75 * this.#windowBytes || this.#isReset || this.#hasReceivedEnd)
      return;
    this.#windowBytes = Math.min(2 * this.#windowBytes, this.#owner.maxWindowBytes);
    const creditBytes = this.#windowBytes - outstandingBytes;
    if (creditBytes <= 0) return;
    this.#grantedBytes += creditBytes;
    this.#owner.send(TYPE.credit, this.id, creditBytes);
  }
}

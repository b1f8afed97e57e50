import { reset, socketOptions, type Resettable } from '../net/transport/tcp.js';
import { ByteQueue } from '../util/byte-queue.js';
import { ignore } from '../util/errors.js';

/** With these, a socket that is not read holds one chunk, and stops reading. */
export const LOCAL_SOCKET_OPTIONS = socketOptions({ unbuffered: true });
/** A lone piece below this size is passed on at once. Larger ones are gathered, which saves system calls. */
export const PROMPT_BYTES = 4096;

export interface SocketOwner {
  /** Whether it wants more input just now. */
  readonly wantsInput: boolean;
  read(chunk: Buffer): void;
  /** The input has ended, and that was no reset. */
  readEnd(): void;
  written(bytes: number): void;
  closed(isClean: boolean): void;
}

/** The socket to a local client or service. It never takes a reset for an end. Output waits until it is attached. */
export class LocalSocket {
  readonly #owner: SocketOwner;
  readonly #output = new ByteQueue();
  #socket: Resettable | undefined;
  /** The memory that the write under way keeps alive. */
  #writingBytes = 0;
  #isFlushDue = false;
  #isReadDue = false;
  #isEnding = false;
  #isReset = false;

  constructor(owner: SocketOwner) {
    this.#owner = owner;
  }

  get heldBytes(): number {
    return this.#output.heldBytes + this.#writingBytes + (this.#socket?.readableLength ?? 0);
  }

  get isAttached(): boolean {
    return this.#socket !== undefined;
  }

  attach(socket: Resettable): void {
    this.#socket = socket.on('error', ignore);
    if (this.#isReset || socket.destroyed) {
      reset(socket);
      this.#owner.closed(false);
      return;
    }
    socket.on('data', (chunk: Buffer) => this.#owner.read(chunk));
    socket.on('end', () => this.#confirmEnd(socket));
    socket.on('close', () => this.#owner.closed(!socket.errored && socket.readableEnded));
    this.#flush();
    this.regulate();
  }

  /** Call it when `wantsInput` may have changed. */
  regulate(): void {
    const socket = this.#socket;
    if (socket?.writableEnded) this.#readLater(socket);
    else if (this.#owner.wantsInput) socket?.resume();
    else socket?.pause();
  }

  write(piece: Buffer): void {
    this.#output.push(piece);
    if (this.#isFlushDue || this.#writingBytes > 0) return;
    this.#isFlushDue = this.#output.length >= PROMPT_BYTES;
    if (this.#isFlushDue) setImmediate(() => this.#flush());
    else this.#flush();
  }

  end(): void {
    this.#isEnding = true;
    this.#flush();
  }

  reset(): void {
    // What arrived before a reset is often the reason for it, such as an error page.
    this.#writingBytes = 0;
    this.#flush();
    this.#isReset = true;
    this.#output.takeAll();
    if (this.#socket) reset(this.#socket);
  }

  #flush(): void {
    const socket = this.#socket;
    this.#isFlushDue = false;
    if (!socket?.writable || this.#writingBytes > 0) return;
    const { length, heldBytes } = this.#output;
    const pieces = this.#output.takeAll();
    const last = pieces.pop();
    this.#writingBytes = heldBytes;
    if (pieces.length > 0) socket.cork();
    for (const piece of pieces) socket.write(piece);
    if (last) socket.write(last, () => this.#written(length));
    socket.uncork();
    if (this.#isEnding) socket.end().on('readable', () => this.#readLater(socket));
  }

  #written(bytes: number): void {
    this.#writingBytes = 0;
    this.#owner.written(bytes);
    if (this.#output.length > 0 || this.#isEnding) this.#flush();
  }

  /** libuv reports a reset right behind data as an end. Any write then fails before the next check phase. */
  #confirmEnd(socket: Resettable): void {
    if (socket.writable) socket.write('');
    setImmediate(() => {
      if (!socket.errored) this.#owner.readEnd();
    });
  }

  /**
   * After this end's half-close, no write can check an end. But libuv makes that mistake only if the socket is
   * still reading when a read's callback returns. So each read stops it, and the next starts in a later phase.
   */
  #readLater(socket: Resettable): void {
    if (this.#isReadDue) return;
    this.#isReadDue = true;
    setImmediate(() => {
      this.#isReadDue = false;
      if (this.#owner.wantsInput || socket.readableLength === 0) socket.read();
    });
  }
}

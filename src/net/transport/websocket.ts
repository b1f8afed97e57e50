// The bytes of a TCP connection, carried in a WebSocket. docs/transports.md gives the rules.
import { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { systemClock, type Clock } from '../../util/clock.js';
import { ignore } from '../../util/errors.js';
import { TokenBucket } from '../../util/token-bucket.js';
import { READ_BYTES, type Conn, type ConnOptions } from './conn.js';
import { failure } from './failures.js';
import { Pinger } from './pinger.js';
import { layeredOn } from './tcp.js';

export const SUBPROTOCOL = 'nodera.1';
const END = 'end';
const NORMAL_CLOSE = 1000;
const MAX_MESSAGE_BYTES = 128 * 1024;
/** A receiver gets nothing of a message until it has all, so large ones would stall on a slow link. */
const SENT_MESSAGE_BYTES = READ_BYTES;
/** What the heap spends on each piece of an unfinished message, however small. */
const PIECE_BYTES = 256;
/** Pings, pongs and empty messages. */
const EMPTY_FRAMES = { burst: 50, perSecond: 2 };
/** TLS finishes each write a moment later. So few bytes still count as written at once, as on TCP. */
const SLACK = { writes: 8, bytes: 4096 };
/** How long a connection that is being destroyed may take to send its last frames. */
const FAREWELL_MS = 1000;

export const LIBRARY_OPTIONS = {
  perMessageDeflate: false,
  maxPayload: MAX_MESSAGE_BYTES,
  maxFragments: 256,
  maxBufferedChunks: 1024,
  autoPong: false,
  // A close frame waits behind the data before it. The connection's owner has shorter timeouts.
  closeTimeout: 600_000,
};

export interface WebSocketOptions extends ConnOptions {
  readonly pingAfterMs: number;
  readonly clock?: Clock;
  /** Called after each read and write, with the bytes that an unfinished message holds in the heap. */
  readonly moved?: (heldBytes: number, payloadBytesWritten: number) => void;
  /** The other end has broken a rule, and the connection is being closed. */
  readonly refused?: (reason: 'malformed' | 'too-large') => void;
}

/** `carrier` is the TCP or TLS connection on which `webSocket` has just opened. */
export function webSocketConn(
  webSocket: WebSocket,
  carrier: Conn,
  options: WebSocketOptions,
): Conn {
  const stream = new WebSocketStream(webSocket, carrier, options).on('error', ignore);
  return layeredOn(carrier, {
    stream,
    transport: carrier.transport === 'wss' ? 'wss' : 'ws',
    // An end is a message here, so a reset cannot be mistaken for one.
    confirmEnd: ignore,
    reset: () => stream.reset(),
  });
}

class WebSocketStream extends Duplex {
  readonly #webSocket: WebSocket;
  readonly #carrier: Conn;
  readonly #options: WebSocketOptions;
  readonly #clock: Clock;
  readonly #pinger: Pinger;
  readonly #emptyFrames = new TokenBucket(EMPTY_FRAMES);
  /** The messages in the read that is being parsed. */
  #messages: Buffer[] = [];
  /** What the library holds of an unfinished message, and in how many reads that came. */
  #heldBytes = 0;
  #heldPieces = 0;
  /** The rest of the read in which that message began, which its first bytes keep alive. */
  #pinnedBytes = 0;
  #writtenBytes = 0;
  #unflushedWrites = 0;
  #hasSentEnd = false;
  #hasGotEnd = false;
  #isDropped = false;

  constructor(webSocket: WebSocket, carrier: Conn, options: WebSocketOptions) {
    // It stays open until the closing handshake is over, so that what is still queued stays accounted for.
    super({ autoDestroy: false, ...(options.unbuffered && { highWaterMark: 1 }) });
    this.#webSocket = webSocket;
    this.#carrier = carrier;
    this.#options = options;
    this.#clock = options.clock ?? systemClock;
    this.#pinger = new Pinger(this.#clock, options.pingAfterMs, {
      ping: () => webSocket.ping(undefined, undefined, () => this.#report()),
      isPaused: () => webSocket.isPaused,
      dead: () => this.reset(failure('ETIMEDOUT', 'the other end does not answer')),
    });
    webSocket
      .on('message', (data, isBinary) => this.#receive(data as Buffer, isBinary))
      .on('ping', (data) => this.#controlFrame(data) && webSocket.pong(data))
      .on('pong', (data) => this.#controlFrame(data) && this.#pinger.answered())
      .on('error', (error) => this.#failed(error))
      .on('close', () => this.#closed());
    // These listeners run after the library's own.
    carrier.stream.on('data', (read: Buffer) => this.#parsed(read.length));
    carrier.stream.on('end', () => carrier.stream.destroy());
  }

  /** A close frame would wait behind the data, so the connection is dropped instead. */
  reset(error?: Error): void {
    this.#isDropped = true;
    this.#carrier.reset();
    this.destroy(error);
  }

  override _read(): void {
    if (this.#webSocket.isPaused) this.#webSocket.resume();
  }

  override _writev(writes: { chunk: Buffer }[], done: () => void): void {
    const chunks = writes.map(({ chunk }) => chunk);
    const bytes = joined(chunks);
    let isDone = bytes.length === 0;
    const flushed = (error?: Error | null): void => {
      this.#unflushedWrites--;
      this.#report();
      if (error) this.#lost();
      else if (!isDone) done();
    };
    if (!isDone) this.#unflushedWrites++;
    this.#writtenBytes += bytes.length;
    this.#pinger.wrote(bytes.length);
    for (
      let start = 0, end = SENT_MESSAGE_BYTES;
      start < bytes.length;
      start = end, end += SENT_MESSAGE_BYTES
    )
      this.#webSocket.send(bytes.subarray(start, end), end < bytes.length ? undefined : flushed);
    const { bufferedAmount } = this.#webSocket;
    isDone ||=
      bufferedAmount === 0 ||
      (bufferedAmount <= SLACK.bytes && this.#unflushedWrites <= SLACK.writes);
    if (isDone) done();
  }

  override _final(done: () => void): void {
    this.#hasSentEnd = true;
    this.#webSocket.send(END, (error) => (error ? this.#lost() : done()));
    if (this.#hasGotEnd) this.#webSocket.close(NORMAL_CLOSE);
  }

  /** As on TCP, the other end sees a normal end if all that was written has been sent. */
  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    const socket = this.#carrier.stream;
    this.#pinger.stop();
    if (socket.closed) {
      done(error);
      return;
    }
    const timer = this.#clock.after(FAREWELL_MS, () => socket.destroy());
    socket.once('close', () => {
      timer.cancel();
      done(error);
    });
    if (this.#isDropped || this.writableLength > 0 || socket.destroyed) {
      socket.destroy();
      return;
    }
    if (!this.#hasSentEnd && !error) this.#webSocket.send(END, ignore);
    if (!error) this.#webSocket.close(NORMAL_CLOSE);
    socket.end(() => socket.destroy());
  }

  #receive(data: Buffer, isBinary: boolean): void {
    if (this.destroyed) return;
    this.#heldBytes -= maskedFrameBytes(data.length);
    this.#heldPieces = 0;
    if (this.#hasGotEnd || (!isBinary && data.toString() !== END)) {
      this.#refuse('a message is neither data nor its end');
    } else if (!isBinary) {
      this.#hasGotEnd = true;
      this.#deliver();
      this.push(null);
      // Nothing more may come, so reading on costs no memory. It lets the close frame be seen.
      this.#webSocket.resume();
      if (this.#hasSentEnd) this.#webSocket.close(NORMAL_CLOSE);
    } else if (data.length > 0) {
      this.#messages.push(data);
    } else {
      this.#allowsEmpty();
    }
  }

  #parsed(bytes: number): void {
    this.#heldBytes = Math.max(0, this.#heldBytes + bytes);
    // After a whole message, at most this read is held. More would be the headers of its fragments.
    if (this.#heldPieces++ === 0) {
      this.#heldBytes = Math.min(this.#heldBytes, bytes);
      this.#pinnedBytes = bytes - this.#heldBytes;
    }
    if (this.#heldBytes === 0) this.#heldPieces = this.#pinnedBytes = 0;
    this.#pinger.heard();
    this.#deliver();
    this.#report();
    // After a close frame, the library would wait for the other end to close the socket too.
    if (!this.#hasGotEnd && this.#webSocket.readyState !== this.#webSocket.OPEN) this.#lost();
  }

  /** A read may hold thousands of tiny messages, which would each cost far more than their size. */
  #deliver(): void {
    const bytes = joined(this.#messages);
    this.#messages = [];
    for (let start = 0; start < bytes.length && !this.destroyed; start += READ_BYTES)
      if (!this.push(bytes.subarray(start, start + READ_BYTES))) this.#webSocket.pause();
  }

  #report(): void {
    const heldBytes = this.#heldBytes + this.#pinnedBytes + PIECE_BYTES * this.#heldPieces;
    this.#options.moved?.(heldBytes, this.#writtenBytes);
  }

  #controlFrame({ length }: Buffer): boolean {
    this.#heldBytes -= maskedFrameBytes(length);
    return this.#allowsEmpty();
  }

  #allowsEmpty(): boolean {
    if (!this.#emptyFrames.tryTake(this.#clock.monotonicMs()))
      this.#refuse('a flood of pings or empty messages');
    return !this.destroyed;
  }

  #refuse(text: string): void {
    if (this.destroyed) return;
    this.#options.refused?.('malformed');
    this.reset(failure('EPROTO', text));
  }

  /** The library has sent a close frame with the cause. */
  #failed(error: NodeJS.ErrnoException): void {
    if (this.destroyed) return;
    this.#options.refused?.(error.code?.endsWith('_LENGTH') ? 'too-large' : 'malformed');
    this.destroy(failure('EPROTO', 'the WebSocket failed', error));
  }

  #lost(): void {
    this.destroy(failure('ECONNRESET', 'the connection was reset'));
  }

  /** Input that has ended properly can still be read, whatever happened afterwards. */
  #closed(): void {
    const finish = (): void => (this.writableFinished ? void this.destroy() : this.#lost());
    this.#pinger.stop();
    this.#deliver();
    if (!this.#hasGotEnd) this.#lost();
    else if (this.readableEnded) finish();
    else this.once('end', finish);
  }
}

const joined = (chunks: readonly Buffer[]): Buffer =>
  chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks);

/** The size of a client's frame. Only a server needs to know what is held. */
function maskedFrameBytes(payloadBytes: number): number {
  if (payloadBytes > 0xffff) return payloadBytes + 14;
  return payloadBytes + (payloadBytes > 125 ? 8 : 6);
}

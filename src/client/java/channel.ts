import { Duplex, finished } from 'node:stream';
import type { Conn } from '../../net/transport/conn.js';
import type { Clock } from '../../util/clock.js';
import { sized } from '../../wire/bytes.js';
import { FrameReader } from '../../wire/frame-reader.js';
import { StreamError } from '../errors.js';
import type { PathInfo } from '../stream/path.js';
import type { Callback, RemotePeer } from '../stream/stream.js';
import { OVERHEAD_BYTES, type MessageCipher } from './cipher.js';

const MAX_FRAME_BYTES = 16 * 1024 * 1024;
const CLOSE_MS = 5000;

/** What a handshake has established. Without a cipher, the messages are in the clear. */
export interface Agreement {
  readonly remote: RemotePeer;
  readonly cipher?: MessageCipher;
}

/** Only the host of a circuit knows its limits. */
export type Limits = Pick<PathInfo, 'maxBytes'> & { readonly endsAtMs?: number };

/**
 * Whole messages to and from a Java peer: each write is one, and so is each read. It lasts as long as its
 * one connection, and has no half-close.
 */
export class Channel extends Duplex {
  readonly remote: RemotePeer;
  readonly encrypted: boolean;
  readonly #clock: Clock;
  readonly #conn: Conn;
  readonly #socket: Duplex;
  readonly #limits: Limits;
  #writtenBytes = 0;
  readonly #cipher: MessageCipher | undefined;
  readonly #reader = new FrameReader();

  constructor(clock: Clock, conn: Conn, { remote, cipher }: Agreement, limits: Limits = {}) {
    super({ objectMode: true, highWaterMark: 1, allowHalfOpen: false });
    this.remote = remote;
    this.encrypted = cipher !== undefined;
    this.#clock = clock;
    const socket = (this.#socket = conn.stream);
    this.#conn = conn;
    this.#limits = limits;
    this.#cipher = cipher;
    socket.pause().on('data', (chunk: Buffer) => this.#receive(chunk));
    socket.on('end', () => this.#ended());
    socket.on('error', (error) => this.destroy(error));
    if (socket.errored) this.destroy(socket.errored);
    else if (socket.readableEnded) this.#ended();
  }

  override _read(): void {
    this.#socket.resume();
  }

  override _write(message: unknown, _encoding: string, done: Callback): void {
    const bytes = typeof message === 'string' ? Buffer.from(message) : message;
    const maxBytes = MAX_FRAME_BYTES - (this.#cipher ? OVERHEAD_BYTES : 0);
    if (!(bytes instanceof Uint8Array)) done(new TypeError('a message is bytes or text'));
    else if (bytes.length === 0 || bytes.length > maxBytes)
      done(new RangeError(`a message is 1 to ${maxBytes} bytes`));
    else this.#send(sized(this.#cipher?.seal(bytes) ?? bytes), done);
  }

  override _final(done: Callback): void {
    // The other end answers by closing too, unless it has gone.
    this.#socket.end(() => {
      const timer = this.#clock.after(CLOSE_MS, () => this.#socket.readableEnded || this.destroy());
      finished(this.#socket, () => timer.cancel());
      done();
    });
  }

  override _destroy(error: Error | null, done: Callback): void {
    if (this.writableFinished) this.#socket.destroy();
    else this.#conn.reset();
    done(error);
  }

  #send(frame: Buffer, done: Callback): void {
    this.#writtenBytes += frame.length;
    this.#socket.write(frame, done);
  }

  #receive(chunk: Buffer): void {
    const reader = this.#reader;
    reader.push(chunk);
    while (!this.destroyed && reader.claimedBytes <= MAX_FRAME_BYTES) {
      if (!reader.hasFrame) return;
      const frame = reader.takeFrame();
      const message = this.#cipher ? this.#cipher.open(frame) : Buffer.from(frame);
      if (!message) break;
      if (!this.push(message)) this.#socket.pause();
    }
    this.destroy(new StreamError('tampered'));
  }

  /** A reset can look like an end at first, and a relay ends a circuit at its limits as a peer would. */
  #ended(): void {
    const { maxBytes = Infinity, endsAtMs = Infinity } = this.#limits;
    const bytes = this.#conn.socket.bytesRead + this.#writtenBytes;
    const isAtLimit = bytes >= maxBytes || this.#clock.monotonicMs() >= endsAtMs;
    this.#conn.confirmEnd();
    setImmediate(() => {
      if (this.#reader.size > 0) this.destroy(new StreamError('tampered'));
      else if (isAtLimit && !this.writableEnded) this.destroy(new StreamError('no-path'));
      else if (!this.#socket.errored) this.push(null);
    });
  }
}

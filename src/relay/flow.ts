import type { Socket } from 'node:net';
import type { BufferLimit } from '../base/buffer-limit.js';
import { free } from '../base/free.js';
import type { Leg } from './ports.js';

export type Direction = 'toHost' | 'toCaller';

/** The circuit, as one of its directions sees it. */
export interface Meter {
  readonly buffers: BufferLimit;
  /** How many of `bytes` may go now. The others are held until `Flow.release`. */
  pace(bytes: number): number;
  /** How many of `bytes` may cross at all. They count as sent. */
  admit(direction: Direction, bytes: number): number;
  /** Called after each write, when a stalled one completes, and at the end of input. */
  progressed(): void;
}

/** One direction of a circuit. It reads only while all that it has read has left. */
export class Flow {
  readonly #direction: Direction;
  readonly #from: Socket;
  readonly #to: Socket;
  readonly #meter: Meter;
  /** Read, and waiting for the shaper. */
  #held: Buffer | undefined;
  /** The far socket has not taken all that it was given. */
  #stalled = false;
  /** The memory behind the chunk that is held or stalled. */
  #waitingBytes = 0;
  #stopped = false;

  constructor(direction: Direction, from: Leg, to: Leg, meter: Meter) {
    this.#direction = direction;
    this.#from = from.socket;
    this.#to = to.socket;
    this.#meter = meter;
  }

  get heldBytes(): number {
    return this.#held?.length ?? 0;
  }

  /** The end of input has been passed on. */
  get isFinished(): boolean {
    return this.#to.writableEnded;
  }

  start(early: Buffer): void {
    this.#from.on('data', (chunk: Buffer) => this.#carry(chunk));
    this.#from.on('end', () => {
      // libuv reports a reset that comes right behind data as a plain end. A write uncovers it.
      if (this.#from.writable) this.#from.write('');
      this.#proceed();
    });
    if (early.length > 0) this.#carry(early);
    this.#proceed();
  }

  release(bytes: number): void {
    if (!this.#held || bytes === 0) return;
    this.#send(this.#held, bytes);
    this.#proceed();
  }

  /** A paused socket takes in one more read without a word, so this is repeated while the flow waits. */
  account(): void {
    if (this.#waitingBytes === 0) return;
    // Charged to the far socket: if room runs out, the peer that does not read is the one cut.
    this.#meter.buffers.hold(this.#to, this.#waitingBytes + this.#from.readableLength);
  }

  /** Stops if the far socket is lost. If only the near one is, what was read from it still goes. */
  salvage(): void {
    if (this.#to.destroyed) this.stop();
    const unread =
      this.#from.destroyed && (this.#from.removeAllListeners('data').read() as Buffer | null);
    if (!unread) return;
    if (this.#held) this.#held = Buffer.concat([this.#held, unread]);
    else this.#carry(unread);
  }

  /** What is held, and what is read from here on, is dropped. */
  stop(): void {
    this.#stopped = true;
    this.#held = undefined;
  }

  #carry(chunk: Buffer): void {
    if (!this.#stopped) this.#send(chunk, this.#meter.pace(chunk.length));
  }

  #send(chunk: Buffer, bytes: number): void {
    this.#held = bytes < chunk.length ? chunk.subarray(bytes) : undefined;
    const allowed = this.#meter.admit(this.#direction, bytes);
    if (allowed > 0) this.#to.write(allowed < chunk.length ? chunk.subarray(0, allowed) : chunk);
    if (this.#to.writableLength > 0 && !this.#stalled) this.#stall(chunk);
    if (this.#held || this.#stalled) {
      this.#from.pause();
      this.#waitingBytes = chunk.buffer.byteLength;
      this.account();
    } else {
      free(chunk);
    }
    this.#meter.progressed();
  }

  #stall(chunk: Buffer): void {
    this.#stalled = true;
    this.#to.once('drain', () => {
      this.#stalled = false;
      if (!this.#held) free(chunk);
      this.#meter.progressed();
      this.#proceed();
    });
  }

  /** Reads on, or passes on the end of input, as far as nothing is waiting. */
  #proceed(): void {
    if (this.#held || this.#stalled || this.#stopped) return;
    this.#waitingBytes = 0;
    this.#meter.buffers.hold(this.#to, 0);
    if (this.#from.readableEnded) {
      this.#to.end();
      this.#meter.progressed();
    } else {
      this.#from.resume();
    }
  }
}

import type { Socket } from 'node:net';
import type { BufferLimit } from '../net/buffer-limit.js';
import { freeChunk } from './free-chunk.js';
import type { Leg } from './interfaces.js';

export type Direction = 'toHost' | 'toCaller';

/** What one direction needs from its circuit. */
export interface Meter {
  readonly buffers: BufferLimit;
  /** Returns how many of `bytes` may go now. The others are held until `Flow.release`. */
  pace(bytes: number): number;
  /** Returns how many of `bytes` the limits allow, and counts those as sent. */
  admit(direction: Direction, bytes: number): number;
  /** Called after each write, when a stalled one completes, and at the end of input. */
  progressed(): void;
}

/** One direction of a circuit. It reads on only once the kernel has taken the last chunk. */
export class Flow {
  readonly #direction: Direction;
  readonly #from: Socket;
  readonly #to: Socket;
  readonly #meter: Meter;
  /** Bytes that have been read and wait for the shaper. */
  #held: Buffer | undefined;
  /** The destination has not taken all that was written to it. */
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
      // libuv reports a reset right behind data as an end. An empty write fails only after a reset.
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

  /** Records the buffered bytes. Call it repeatedly: a paused socket silently takes in one more read. */
  account(): void {
    if (this.#waitingBytes === 0) return;
    // The destination is charged, so that the peer that does not read is cut if room runs out.
    this.#meter.buffers.hold(this.#to, this.#waitingBytes + this.#from.readableLength);
  }

  /** Stops if the destination has failed. If only the source has, its buffered input is still sent. */
  salvage(): void {
    if (this.#to.destroyed) this.stop();
    if (!this.#from.destroyed) return;
    const unread = this.#from.removeAllListeners('data').read() as Buffer | null;
    if (!unread) return;
    if (this.#held) this.#held = Buffer.concat([this.#held, unread]);
    else this.#carry(unread);
  }

  /** Drops the held bytes, and any that are read later. */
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
      freeChunk(chunk, this.#from, this.#to);
    }
    this.#meter.progressed();
  }

  #stall(chunk: Buffer): void {
    this.#stalled = true;
    this.#to.once('drain', () => {
      this.#stalled = false;
      if (!this.#held) freeChunk(chunk, this.#from, this.#to);
      this.#meter.progressed();
      this.#proceed();
    });
  }

  /** Resumes reading, or passes on the end of input, unless bytes are still waiting. */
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

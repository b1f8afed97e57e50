import type { Socket } from 'node:net';
import type { Leg } from './ports.js';

export type Direction = 'toHost' | 'toCaller';

/** The circuit, as one of its directions sees it. */
export interface Meter {
  /** How many of `bytes` may cross. They count as sent. */
  admit(direction: Direction, bytes: number): number;
  /** Called after each write, and whenever a stalled one completes. */
  progressed(): void;
}

/** One direction of a circuit. It reads only while the far socket has taken all it was given. */
export class Flow {
  readonly #direction: Direction;
  readonly #from: Socket;
  readonly #to: Socket;
  readonly #meter: Meter;
  #stopped = false;

  constructor(direction: Direction, from: Leg, to: Leg, meter: Meter) {
    this.#direction = direction;
    this.#from = from.socket;
    this.#to = to.socket;
    this.#meter = meter;
  }

  start(early: Buffer): void {
    this.#from.on('data', (chunk: Buffer) => this.#carry(chunk)).resume();
    if (early.length > 0) this.#carry(early);
    if (this.#from.readableEnded) this.#to.end();
    else this.#from.on('end', () => this.#to.end());
  }

  /** What is read from here on is dropped. */
  stop(): void {
    this.#stopped = true;
  }

  #carry(chunk: Buffer): void {
    if (this.#stopped) return;
    const allowed = this.#meter.admit(this.#direction, chunk.length);
    this.#to.write(allowed < chunk.length ? chunk.subarray(0, allowed) : chunk);
    if (this.#to.writableLength > 0) this.#stall();
    this.#meter.progressed();
  }

  #stall(): void {
    this.#from.pause();
    this.#to.once('drain', () => {
      this.#from.resume();
      this.#meter.progressed();
    });
  }
}

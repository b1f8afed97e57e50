// Decides whose bytes go into the stream next. It writes only what the stream can send at once,
// so the rest waits in the substreams, where it can still be overtaken.
import type { Stream } from '../client/index.js';
import type { Clock } from '../util/clock.js';
import { PROMPT_BYTES } from './local-socket.js';
import type { Substream } from './substream.js';

/** A stream lets a write of this size pass a full window. */
const SMALL_BYTES = 1200;
/** Bounds the frames that pile up for a peer that sends but never reads. */
const MAX_URGENT_FRAMES = 20_000;
const URGENT_COST_BYTES = 200;

export class Scheduler {
  /** The size of the stream's last frame. */
  frameBytes = SMALL_BYTES;
  readonly #clock: Clock;
  readonly #stream: Stream;
  readonly #waiting = new Set<Substream>();
  #urgent: Buffer[] = [];
  #urgentBytes = 0;
  #isDue = false;

  constructor(clock: Clock, stream: Stream) {
    this.#clock = clock;
    this.#stream = stream.on('room', this.#send);
  }

  get heldBytes(): number {
    return this.#urgentBytes + URGENT_COST_BYTES * this.#urgent.length;
  }

  sendFirst(frames: readonly Buffer[]): void {
    for (const frame of frames) this.#urgentBytes += frame.length;
    if (this.#urgent.push(...frames) > MAX_URGENT_FRAMES) this.#stream.destroy();
    else this.#sendSoon();
  }

  /** With `isPrompt`, it does not wait for other input of this event loop iteration. */
  add(substream: Substream, isPrompt: boolean): void {
    if (substream.dueBytes === 0) return;
    this.#waiting.add(substream);
    if (isPrompt && !this.#isDue) this.#send();
    else this.#sendSoon();
  }

  delete(substream: Substream): void {
    this.#waiting.delete(substream);
  }

  #sendSoon(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    setImmediate(() => {
      this.#isDue = false;
      this.#send();
    });
  }

  readonly #send = (): void => {
    const stream = this.#stream;
    while (
      this.#waiting.size + this.#urgent.length > 0 &&
      stream.writable &&
      stream.writableLength === 0
    ) {
      const frames = this.#urgent;
      let bytes = this.#urgentBytes;
      const { room } = stream;
      const nowMs = this.#clock.monotonicMs();
      this.#urgent = [];
      this.#urgentBytes = 0;
      if (room > 0) this.frameBytes = room;
      for (const substream of this.#inTurn(nowMs)) {
        const leftBytes = (room || SMALL_BYTES) - bytes;
        // Without room, only a whole small message goes. None passes a larger one, or that would starve.
        if (leftBytes < Math.min(substream.dueBytes, room ? 64 : Infinity)) break;
        bytes += substream.takeTurn(frames, leftBytes, nowMs);
        if (substream.dueBytes === 0) this.#waiting.delete(substream);
      }
      if (bytes === 0) return;
      this.#write(frames, bytes);
    }
  };

  /** The substream that has sent the least lately goes first. */
  #inTurn(nowMs: number): Iterable<Substream> {
    if (this.#waiting.size < 2) return this.#waiting;
    const costOf = (each: Substream): number =>
      each.recentBytes(nowMs) + Math.min(each.dueBytes, this.frameBytes);
    const ranked = [...this.#waiting].map((substream) => ({
      substream,
      cost: costOf(substream),
    }));
    return ranked.sort((a, b) => a.cost - b.cost).map(({ substream }) => substream);
  }

  #write(frames: readonly Buffer[], bytes: number): void {
    const stream = this.#stream;
    if (bytes < PROMPT_BYTES) {
      stream.write(Buffer.concat(frames, bytes));
      return;
    }
    stream.cork();
    for (const frame of frames) stream.write(frame);
    stream.uncork();
  }
}

import type { Readable } from 'node:stream';
import type { Clock, Timer } from '../../util/clock.js';
import { u64 } from '../../wire/bytes.js';
import { FRAME, encodeFrame } from './frames.js';
import { ReceiveBuffer } from './receive-buffer.js';
import { WINDOW_BYTES } from './send-buffer.js';

const ACK_BYTES = WINDOW_BYTES / 4;
/** The sender's window waits for acks, and measures the path by them. */
const ACK_DELAY_MS = 4;

/** The incoming half of a session. It feeds the application, and acknowledges what has arrived. */
export class Receiver {
  readonly buffer = new ReceiveBuffer();
  readonly #clock: Clock;
  readonly #output: Readable;
  readonly #sendAck: (frame: Buffer) => void;
  readonly #startedMs: number;
  /** When the last data arrived, counted from the stream's start. */
  #arrivedMs = 0;
  #acked = { received: 0, limit: WINDOW_BYTES };
  #ackTimer: Timer | undefined;
  #isWanted = false;
  #hasPassedEnd = false;
  #isStopped = false;

  constructor(clock: Clock, output: Readable, sendAck: (frame: Buffer) => void) {
    this.#clock = clock;
    this.#startedMs = clock.monotonicMs();
    this.#output = output;
    this.#sendAck = sendAck;
  }

  add(offset: number, piece: Buffer): void {
    this.buffer.add(offset, piece);
    this.#arrived();
  }

  end(offset: number): void {
    this.buffer.end(offset);
    this.#arrived();
  }

  read(): void {
    this.#isWanted = true;
    this.#deliver();
  }

  acknowledge(): void {
    const { received, limit } = this.buffer;
    this.#ackTimer?.cancel();
    this.#ackTimer = undefined;
    this.#acked = { received, limit };
    this.#sendAck(encodeFrame(FRAME.ack, u64(received), u64(limit), u64(this.#arrivedMs)));
  }

  /** What has arrived can still be read. */
  stop(): void {
    this.#isStopped = true;
    this.#ackTimer?.cancel();
  }

  #arrived(): void {
    this.#arrivedMs = Math.round(this.#clock.monotonicMs() - this.#startedMs);
    this.#deliver();
  }

  #deliver(): void {
    const { buffer } = this;
    // The end is acknowledged first, since the application may exit as soon as it sees that.
    if (buffer.isComplete && this.#acked.received < buffer.received) this.acknowledge();
    while (this.#isWanted && !this.#hasPassedEnd) {
      const bytes = buffer.take();
      if (!bytes && !buffer.isComplete) break;
      this.#hasPassedEnd = !bytes;
      this.#isWanted = false;
      if (this.#output.push(bytes ?? null)) this.#isWanted = true;
    }
    if (this.#isStopped) return;
    const newBytes = Math.max(
      buffer.received - this.#acked.received,
      buffer.limit - this.#acked.limit,
    );
    if (newBytes >= ACK_BYTES) this.acknowledge();
    else if (newBytes > 0)
      this.#ackTimer ??= this.#clock.after(ACK_DELAY_MS, () => this.acknowledge());
  }
}

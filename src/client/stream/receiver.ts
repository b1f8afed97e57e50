import type { Readable } from 'node:stream';
import type { Clock, Timer } from '../../util/clock.js';
import { ReceiveBuffer } from './receive-buffer.js';
import { WINDOW_BYTES } from './send-buffer.js';

const ACK_BYTES = WINDOW_BYTES / 8;
const ACK_DELAY_MS = 100;

/** The incoming half of a session. It feeds the application, and acknowledges what has arrived. */
export class Receiver {
  readonly buffer = new ReceiveBuffer();
  readonly #clock: Clock;
  readonly #output: Readable;
  readonly #sendAck: (received: number, limit: number) => void;
  #acked = { received: 0, limit: WINDOW_BYTES };
  #ackTimer: Timer | undefined;
  #isWanted = false;
  #hasPassedEnd = false;
  #isStopped = false;

  constructor(clock: Clock, output: Readable, sendAck: (received: number, limit: number) => void) {
    this.#clock = clock;
    this.#output = output;
    this.#sendAck = sendAck;
  }

  add(offset: number, piece: Buffer): void {
    this.buffer.add(offset, piece);
    this.#deliver();
  }

  end(offset: number): void {
    this.buffer.end(offset);
    this.#deliver();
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
    this.#sendAck(received, limit);
  }

  /** What has arrived can still be read. */
  stop(): void {
    this.#isStopped = true;
    this.#ackTimer?.cancel();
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

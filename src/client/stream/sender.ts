import type { Clock, Timer } from '../../util/clock.js';
import type { Path } from './path.js';
import { SendBuffer } from './send-buffer.js';
import { SendWindow } from './send-window.js';
import type { Callback } from './stream.js';

/** The outgoing half of a session. It takes writes as the window and the path allow. */
export class Sender {
  readonly buffer = new SendBuffer();
  readonly #clock: Clock;
  readonly #pathInUse: () => Path | undefined;
  #window: SendWindow;
  /** The route that the window has been measured on. */
  #route = '';
  #write:
    { readonly chunks: Buffer[]; readonly endOffset: number; readonly done: Callback } | undefined;
  readonly #onDue: () => void;
  #pacing: Timer | undefined;
  #onDelivered: Callback | undefined;
  #failure: Error | undefined;

  /** `onDue` is called when the pace allows the next frame, and must call `pump`. */
  constructor(clock: Clock, pathInUse: () => Path | undefined, onDue: () => void) {
    this.#onDue = onDue;
    this.#clock = clock;
    this.#pathInUse = pathInUse;
    this.#window = new SendWindow(clock);
  }

  /** The size of a write that would be sent at once, or 0. */
  get room(): number {
    const isIdle = !this.#write && this.buffer.unsentBytes === 0 && this.buffer.roomBytes > 0;
    const hasPath = this.#pathInUse()?.isBackedUp === false;
    return isIdle && hasPath && this.#isOpen ? this.#window.frameBytes : 0;
  }

  /** True if any byte that was written may not have arrived. */
  get hasUndelivered(): boolean {
    const { acknowledged, offset, hasEnded } = this.buffer;
    return this.#write !== undefined || acknowledged < offset - Number(hasEnded);
  }

  write(chunks: Buffer[], done: Callback): void {
    const endOffset = chunks.reduce((sum, { length }) => sum + length, this.buffer.offset);
    if (this.#failure) done(this.#failure);
    else this.#write = { chunks, endOffset, done };
    this.pump();
  }

  end(done: Callback): void {
    if (this.#failure) {
      done(this.hasUndelivered ? this.#failure : null);
      return;
    }
    this.#onDelivered = done;
    this.buffer.end();
    this.pump();
  }

  /** Takes an ack. `arrivedMs` is the time in it, if it has one. */
  acknowledge(received: number, limit: number, arrivedMs: number | undefined): void {
    this.buffer.acknowledge(received, limit);
    this.#window.acknowledged(this.buffer.acknowledged, arrivedMs);
  }

  pump(): void {
    const { buffer } = this;
    for (let path = this.#pathInUse(); path?.isBackedUp === false; path = this.#pathInUse()) {
      const window = this.#windowFor(path);
      const write = buffer.unsentBytes === 0 && buffer.roomBytes > 0 ? this.#write : undefined;
      const waitingBytes = write ? write.endOffset - buffer.offset : buffer.unsentBytes;
      if (waitingBytes === 0 || !(this.#isOpen || window.letsPass(waitingBytes))) break;
      if (write) buffer.add(write.chunks, window.frameBytes);
      const { bytes, offset, endOffset } = buffer.next(window.frameBytes);
      path.sentUpTo = Math.max(path.sentUpTo, endOffset);
      // If the process were paused before the clock was read, the frame would seem to arrive before it left.
      const sentMs = this.#clock.monotonicMs();
      path.send(bytes);
      this.#pace(window.sent(endOffset, endOffset - offset, this.#isBlocked(path), sentMs));
      if (write?.chunks.length !== 0) continue;
      this.#write = undefined;
      write.done();
    }
    if (buffer.isComplete) this.#settle();
  }

  /** Whatever was unacknowledged on that path is sent again. */
  forget(lost: Path): void {
    const hasPath = this.#pathInUse() !== undefined;
    if (hasPath && lost.sentUpTo <= this.buffer.acknowledged) return;
    this.buffer.rewind();
    this.#window.restart(!hasPath);
  }

  /** Fails the pending write and all later ones. `end` fails too, if any bytes were not delivered. */
  fail(error: Error): void {
    const write = this.#write;
    const { hasUndelivered } = this;
    this.#failure = error;
    this.#pacing?.cancel();
    this.#write = undefined;
    write?.done(error);
    this.#settle(hasUndelivered ? error : null);
  }

  get #isOpen(): boolean {
    return !this.#pacing && this.#window.isOpen;
  }

  #pace(waitMs: number): void {
    if (waitMs < 1 || this.#pacing) return;
    this.#pacing = this.#clock.after(waitMs, () => {
      this.#pacing = undefined;
      this.#onDue();
    });
  }

  #isBlocked(path: Path): boolean {
    return path.isBackedUp || this.buffer.roomBytes <= 0;
  }

  /** A new circuit through the same relay keeps the measurements of the last. */
  #windowFor({ info }: Path): SendWindow {
    if (info.route !== this.#route) this.#window = new SendWindow(this.#clock);
    this.#route = info.route;
    return this.#window;
  }

  #settle(error?: Error | null): void {
    const done = this.#onDelivered;
    this.#onDelivered = undefined;
    done?.(error);
  }
}

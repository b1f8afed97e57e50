import type { Path } from './path.js';
import { SendBuffer, type SentFrame } from './send-buffer.js';
import type { Callback } from './stream.js';

/** The outgoing half of a session. It takes writes as the window and the path allow. */
export class Sender {
  readonly buffer = new SendBuffer<Path>();
  readonly #pathInUse: () => Path | undefined;
  #write: { readonly chunks: Buffer[]; readonly done: Callback } | undefined;
  #onDelivered: Callback | undefined;
  #failure: Error | undefined;

  constructor(pathInUse: () => Path | undefined) {
    this.#pathInUse = pathInUse;
  }

  /** True if any byte that was written may not have arrived. */
  get hasUndelivered(): boolean {
    const { acknowledged, offset, hasEnded } = this.buffer;
    return this.#write !== undefined || acknowledged < offset - Number(hasEnded);
  }

  write(chunks: Buffer[], done: Callback): void {
    if (this.#failure) done(this.#failure);
    else this.#write = { chunks, done };
    this.pump();
  }

  end(done: Callback): void {
    if (this.#failure) {
      done(this.hasUndelivered ? this.#failure : null);
      return;
    }
    this.#onDelivered = done;
    this.#send(this.buffer.end());
  }

  pump(): void {
    while (this.#write && this.buffer.roomBytes > 0 && !this.#pathInUse()?.isBackedUp) {
      const { chunks, done } = this.#write;
      this.#send(this.buffer.add(chunks));
      if (chunks.length > 0) continue;
      this.#write = undefined;
      done();
    }
    if (this.buffer.isComplete) this.#settle();
  }

  forget(lost: Path): void {
    for (const frame of this.buffer.frames) if (frame.path === lost) frame.path = undefined;
  }

  /** Sends the frames that are on no path. */
  resend(): void {
    this.buffer.trim();
    for (const frame of this.buffer.frames) if (!frame.path) this.#send(frame);
  }

  /** Fails the pending write and all later ones. `end` fails too, if any bytes were not delivered. */
  fail(error: Error): void {
    const write = this.#write;
    const { hasUndelivered } = this;
    this.#failure = error;
    this.#write = undefined;
    write?.done(error);
    this.#settle(hasUndelivered ? error : null);
  }

  #send(frame: SentFrame<Path>): void {
    const path = this.#pathInUse();
    if (!path) return;
    frame.path = path;
    path.sentUpTo = Math.max(path.sentUpTo, frame.endOffset);
    path.send(frame.bytes);
  }

  #settle(error?: Error | null): void {
    const done = this.#onDelivered;
    this.#onDelivered = undefined;
    done?.(error);
  }
}

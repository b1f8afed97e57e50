import type { Socket } from 'node:net';

/** Node's largest single read. A paused socket still takes in one more read. */
export const READ_BYTES = 64 * 1024;

/** Smaller buffers, such as any ordinary request, are bounded by the connection limit instead. */
const UNTRACKED_BYTES = 1024;

/**
 * One ceiling on the bytes that many sockets keep in memory. Past it, the socket that has held its
 * bytes longest is destroyed. Honest peers hold theirs briefly, so it is seldom one of those.
 */
export class BufferLimit {
  readonly #ceilingBytes: number;
  readonly #onEvict: (socket: Socket) => void;
  /** Bytes by socket, in the order in which the sockets began to hold any. */
  readonly #held = new Map<Socket, number>();
  #totalBytes = 0;

  constructor(ceilingBytes: number, onEvict: (socket: Socket) => void) {
    this.#ceilingBytes = ceilingBytes;
    this.#onEvict = onEvict;
  }

  get totalBytes(): number {
    return this.#totalBytes;
  }

  /** Records how much `socket` holds now. Its owner must record 0 when it closes. */
  hold(socket: Socket, bytes: number): void {
    if (bytes < UNTRACKED_BYTES && this.#totalBytes === 0) return;
    this.#totalBytes -= this.#held.get(socket) ?? 0;
    if (bytes < UNTRACKED_BYTES || socket.destroyed) {
      this.#held.delete(socket);
      return;
    }
    this.#held.set(socket, bytes);
    this.#totalBytes += bytes;
    for (const oldest of this.#held.keys()) {
      if (this.#totalBytes <= this.#ceilingBytes) break;
      this.hold(oldest, 0);
      this.#onEvict(oldest);
      oldest.destroy();
    }
  }
}

import type { Socket } from 'node:net';

/** The most that Node reads from a socket at once, and so the most that a paused one still takes in. */
export const READ_BYTES = 64 * 1024;

/** Less than this, which is any ordinary request, is not tracked: the connection limit bounds it. */
const UNTRACKED_BYTES = 1024;

/**
 * One ceiling on the bytes that many sockets keep in memory. Past it, the socket that has held its
 * bytes longest is destroyed. Honest peers hold theirs briefly, so it is seldom one of those.
 */
export class BufferLimit {
  readonly #ceilingBytes: number;
  readonly #evicting: (socket: Socket) => void;
  /** In the order in which they began to hold any. */
  readonly #held = new Map<Socket, number>();
  #totalBytes = 0;

  constructor(ceilingBytes: number, evicting: (socket: Socket) => void) {
    this.#ceilingBytes = ceilingBytes;
    this.#evicting = evicting;
  }

  get totalBytes(): number {
    return this.#totalBytes;
  }

  /** States what `socket` holds now. Its owner must state 0 when it closes. */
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
      this.#evicting(oldest);
      oldest.destroy();
    }
  }
}

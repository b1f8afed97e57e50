import type { Duplex } from 'node:stream';
import { Shares, type ShareKey } from '../net/shares.js';

/** A host's unfinished handshakes. When there are too many, the source with the most loses its oldest. */
export class PendingHandshakes {
  capacity = 256;
  readonly #shares = new Shares(() => new Set<Duplex>(), 0);
  readonly #sources = new Map<Duplex, ShareKey>();

  add(socket: Duplex, source: ShareKey): void {
    this.#sources.set(socket, source);
    this.#shares.add(source, 1).items.add(socket);
    if (this.#sources.size <= this.capacity) return;
    const { largest } = this.#shares;
    // If each source has one, the oldest of all goes.
    const [victim = socket] = largest && largest.amount > 1 ? largest.items : this.#sources.keys();
    this.delete(victim.destroy());
  }

  delete(socket: Duplex): void {
    const source = this.#sources.get(socket);
    if (source !== undefined) this.#shares.add(source, -1).items.delete(socket);
    this.#sources.delete(socket);
  }

  destroyAll(): void {
    for (const socket of this.#sources.keys()) socket.destroy();
  }
}

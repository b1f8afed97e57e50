import type { Namespace } from '../wire/ids.js';

const MAX_CACHED_PAGE_BYTES = 8 * 1024 * 1024;
/** A small packet is a slice of Node's pooled buffer, and may keep all of that alive. */
const costOf = (packet: Buffer): number => packet.buffer.byteLength;

/** Caches each namespace's encoded first page, which is the only one that Java peers ask for. */
export class PageCache {
  readonly #pages = new Map<Namespace, { readonly size: number; readonly packet: Buffer }>();
  #bytes = 0;

  /** `size` is the page limit, which a reload can change. */
  get(namespace: Namespace, size: number): Buffer | undefined {
    const page = this.#pages.get(namespace);
    return page?.size === size ? page.packet : undefined;
  }

  set(namespace: Namespace, size: number, packet: Buffer): void {
    this.delete(namespace);
    if (this.#bytes + costOf(packet) > MAX_CACHED_PAGE_BYTES) {
      this.#pages.clear();
      this.#bytes = 0;
    }
    this.#pages.set(namespace, { size, packet });
    this.#bytes += costOf(packet);
  }

  delete(namespace: Namespace): void {
    const page = this.#pages.get(namespace);
    if (!page) return;
    this.#pages.delete(namespace);
    this.#bytes -= costOf(page.packet);
  }
}

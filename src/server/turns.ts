/** The longest that requests keep circuits waiting: about ten signature checks. */
const SLICE_MS = 1.5;
const BATCH = 12;

/**
 * Serves requests in batches, between passes of the event loop. A batch is bounded, so circuits
 * never wait long; and it is gathered first, because requests served back to back find the
 * processor's caches warm. Gathering ends at the first pass that brings nothing, so it waits for no one.
 */
export class Turns {
  /** In order of arrival, so a connection with many requests takes its turn with the others. */
  readonly #waiting = new Set<() => void>();
  #gathered = 0;
  /** What is left of the slice that is running, if one is. */
  #leftMs = 0;
  #scheduled = false;

  /** Whether a request may be served now. If not, `wake` is called when one may. */
  mayServe(wake: () => void): boolean {
    if (this.#leftMs > 0) return true;
    this.#waiting.add(wake);
    this.#schedule();
    return false;
  }

  spend(ms: number): void {
    this.#leftMs -= ms;
  }

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(this.#pass);
  }

  readonly #pass = (): void => {
    const { size } = this.#waiting;
    const isGathering = size > this.#gathered && size < BATCH;
    this.#gathered = isGathering ? size : 0;
    this.#scheduled = false;
    if (!isGathering) this.#serveSlice();
    if (this.#waiting.size > 0) this.#schedule();
  };

  #serveSlice(): void {
    this.#leftMs = SLICE_MS;
    for (const wake of this.#waiting) {
      if (this.#leftMs <= 0) break;
      this.#waiting.delete(wake);
      wake();
    }
    this.#leftMs = 0;
  }
}

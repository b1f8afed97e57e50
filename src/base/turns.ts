import type { Clock } from './clock.js';

/** How long a batch may run. While there are circuits it is kept short, at some cost in CPU. */
const SLICE_MS = { withCircuits: 0.6, without: 2 };
const BATCH = 12;

export interface Waiter {
  /** Belongs to `Turns`: whether it is in the queue. */
  queued: boolean;
  resume(): void;
}

/**
 * Serves requests in batches, between passes of the event loop. A batch is bounded, so circuits
 * never wait long; and it is gathered first, because requests served back to back find the
 * processor's caches warm. Gathering ends at the first pass that brings nothing, so it waits for no one.
 */
export class Turns {
  readonly #circuits: { readonly size: number };
  /** In order of arrival, so a connection with many requests takes its turn with the others. */
  readonly #queue: Waiter[] = [];
  #gathered = 0;
  /** What is left of the slice that is running, if one is. */
  #leftMs = 0;
  #scheduled = false;

  constructor(circuits: { readonly size: number }) {
    this.#circuits = circuits;
  }

  /** Whether a request may be served now. If not, the waiter is resumed when one may. */
  mayServe(waiter: Waiter): boolean {
    if (this.#leftMs > 0) return true;
    if (!waiter.queued) this.#queue.push(waiter);
    waiter.queued = true;
    this.#schedule();
    return false;
  }

  spend(ms: number): void {
    this.#leftMs -= ms;
  }

  /** For a caller with one piece of work. */
  run<T>(clock: Clock, work: () => Promise<T>): Promise<T> {
    return new Promise((resolve) => {
      const resume = (): void => {
        const startedMs = clock.monotonicMs();
        resolve(work());
        this.spend(clock.monotonicMs() - startedMs);
      };
      if (this.mayServe({ queued: false, resume })) resume();
    });
  }

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(this.#pass);
  }

  readonly #pass = (): void => {
    const { length } = this.#queue;
    const isGathering = length > this.#gathered && length < BATCH;
    this.#gathered = isGathering ? length : 0;
    this.#scheduled = false;
    if (!isGathering) this.#serveSlice();
    if (this.#queue.length > 0) this.#schedule();
  };

  #serveSlice(): void {
    this.#leftMs = this.#circuits.size > 0 ? SLICE_MS.withCircuits : SLICE_MS.without;
    while (this.#leftMs > 0) {
      const waiter = this.#queue.shift();
      if (!waiter) break;
      waiter.queued = false;
      waiter.resume();
    }
    this.#leftMs = 0;
  }
}

import type { Clock, Timer } from './clock.js';
import { Heap, NOT_IN_HEAP, type HeapItem } from './heap.js';

export interface Scheduled extends HeapItem {
  dueMs: number;
}

/** The `heapIndex` of an item that has no deadline. */
export const UNSCHEDULED = NOT_IN_HEAP;

/** How many items expire per event loop iteration, so that a mass expiry does not stall circuits. */
const BATCH = 64;

/** Runs any number of deadlines on one timer. */
export class Deadlines<T extends Scheduled> {
  readonly #clock: Clock;
  readonly #expire: (item: T) => void;
  readonly #heap = new Heap<T>((item) => item.dueMs);
  #timer: Timer | undefined;
  #timerDueMs = Infinity;

  constructor(clock: Clock, expire: (item: T) => void) {
    this.#clock = clock;
    this.#expire = expire;
  }

  get size(): number {
    return this.#heap.size;
  }

  /** Returns a copy of the items, in no particular order. */
  all(): T[] {
    return this.#heap.all();
  }

  set(item: T, dueMs: number): void {
    item.dueMs = dueMs;
    this.#heap.update(item);
    this.#arm();
  }

  /** The timer is left running: one idle wake-up is cheaper than a reset per removal. */
  delete(item: T): void {
    this.#heap.delete(item);
  }

  /** Expires up to `limit` items that are due. Returns true if more are due. */
  expireDue(nowMs: number, limit = BATCH): boolean {
    for (let item = this.#heap.top; item && item.dueMs <= nowMs; item = this.#heap.top) {
      if (limit-- === 0) return true;
      this.delete(item);
      this.#expire(item);
    }
    return false;
  }

  #arm(): void {
    const dueMs = this.#heap.top?.dueMs ?? Infinity;
    if (dueMs >= this.#timerDueMs) return;
    this.#timer?.cancel();
    this.#timerDueMs = dueMs;
    this.#timer = this.#clock.after(dueMs - this.#clock.monotonicMs(), () => {
      this.expireDue(this.#clock.monotonicMs());
      this.#timerDueMs = Infinity;
      this.#arm();
    });
  }
}

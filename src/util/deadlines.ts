import type { Clock, Timer } from './clock.js';

/** An item stores its own heap index, so that moving or removing it needs no search. */
export interface Scheduled {
  dueMs: number;
  /** `UNSCHEDULED` while the item has no deadline. */
  heapIndex: number;
}

export const UNSCHEDULED = -1;

/** How many items expire per event loop iteration, so that a mass expiry does not stall circuits. */
const BATCH = 64;

/** Runs any number of deadlines on one timer. They are kept in a binary heap, soonest first. */
export class Deadlines<T extends Scheduled> {
  readonly #clock: Clock;
  readonly #expire: (item: T) => void;
  readonly #heap: T[] = [];
  #timer: Timer | undefined;
  #timerDueMs = Infinity;

  constructor(clock: Clock, expire: (item: T) => void) {
    this.#clock = clock;
    this.#expire = expire;
  }

  get size(): number {
    return this.#heap.length;
  }

  /** Returns a copy of the items, in no particular order. */
  all(): T[] {
    return this.#heap.slice();
  }

  set(item: T, dueMs: number): void {
    item.dueMs = dueMs;
    this.#place(item, item.heapIndex === UNSCHEDULED ? this.#heap.length : item.heapIndex);
    this.#arm();
  }

  /** The timer is left running: one idle wake-up is cheaper than a reset per removal. */
  delete(item: T): void {
    if (item.heapIndex === UNSCHEDULED) return;
    const last = this.#heap.pop();
    if (last && last !== item) this.#place(last, item.heapIndex);
    item.heapIndex = UNSCHEDULED;
  }

  /** Expires up to `limit` items that are due. Returns true if more are due. */
  expireDue(nowMs: number, limit = BATCH): boolean {
    for (let item = this.#heap[0]; item && item.dueMs <= nowMs; item = this.#heap[0]) {
      if (limit-- === 0) return true;
      this.delete(item);
      this.#expire(item);
    }
    return false;
  }

  #arm(): void {
    const dueMs = this.#heap[0]?.dueMs ?? Infinity;
    if (dueMs >= this.#timerDueMs) return;
    this.#timer?.cancel();
    this.#timerDueMs = dueMs;
    this.#timer = this.#clock.after(dueMs - this.#clock.monotonicMs(), () => {
      this.expireDue(this.#clock.monotonicMs());
      this.#timerDueMs = Infinity;
      this.#arm();
    });
  }

  /** Sifts `item` up or down from index `start` to where it belongs. */
  #place(item: T, start: number): void {
    const heap = this.#heap;
    let index = start;
    while (index > 0) {
      const parent = heap[(index - 1) >> 1];
      if (!parent || parent.dueMs <= item.dueMs) break;
      index = this.#move(parent, index);
    }
    while (index >= start) {
      const left = heap[2 * index + 1];
      const right = heap[2 * index + 2];
      const child = left && right && right.dueMs < left.dueMs ? right : left;
      if (!child || child.dueMs >= item.dueMs) break;
      index = this.#move(child, index);
    }
    heap[index] = item;
    item.heapIndex = index;
  }

  /** Returns the index that the item has vacated. */
  #move(item: T, index: number): number {
    const vacated = item.heapIndex;
    this.#heap[index] = item;
    item.heapIndex = index;
    return vacated;
  }
}

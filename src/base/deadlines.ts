import type { Clock, Timer } from './clock.js';

/** An item carries its own place in the heap, so that moving or removing it needs no search. */
export interface Scheduled {
  dueMs: number;
  /** `UNSCHEDULED` while it is in no queue. */
  slot: number;
}

export const UNSCHEDULED = -1;

/** Items expired per turn of the event loop, so that a mass expiry does not stall circuits. */
const BATCH = 64;

/** Any number of monotonic deadlines on one timer: a binary heap, soonest first. */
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

  get soonest(): T | undefined {
    return this.#heap[0];
  }

  /** A copy, in no particular order. */
  all(): T[] {
    return this.#heap.slice();
  }

  set(item: T, dueMs: number): void {
    item.dueMs = dueMs;
    this.#place(item, item.slot === UNSCHEDULED ? this.#heap.length : item.slot);
    this.#arm();
  }

  /** The timer is left running: one idle wake-up is cheaper than a reset per removal. */
  delete(item: T): void {
    if (item.slot === UNSCHEDULED) return;
    const last = this.#heap.pop();
    if (last && last !== item) this.#place(last, item.slot);
    item.slot = UNSCHEDULED;
  }

  /** Expires up to `most` items that are due, and tells whether more are. */
  expireDue(nowMs: number, most = BATCH): boolean {
    for (let item = this.#heap[0]; item && item.dueMs <= nowMs; item = this.#heap[0]) {
      if (most-- === 0) return true;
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

  #place(item: T, start: number): void {
    const heap = this.#heap;
    let slot = start;
    while (slot > 0) {
      const parent = heap[(slot - 1) >> 1];
      if (!parent || parent.dueMs <= item.dueMs) break;
      slot = this.#move(parent, slot);
    }
    while (slot >= start) {
      const left = heap[2 * slot + 1];
      const right = heap[2 * slot + 2];
      const child = left && right && right.dueMs < left.dueMs ? right : left;
      if (!child || child.dueMs >= item.dueMs) break;
      slot = this.#move(child, slot);
    }
    heap[slot] = item;
    item.slot = slot;
  }

  /** Returns the slot that this leaves empty. */
  #move(item: T, slot: number): number {
    const left = item.slot;
    this.#heap[slot] = item;
    item.slot = slot;
    return left;
  }
}

/** An item stores its own heap index, so that moving or removing it needs no search. */
export interface HeapItem {
  heapIndex: number;
}

export const NOT_IN_HEAP = -1;

/** A binary heap, with the item of the lowest key on top. */
export class Heap<T extends HeapItem> {
  readonly #keyOf: (item: T) => number;
  readonly #items: T[] = [];

  constructor(keyOf: (item: T) => number) {
    this.#keyOf = keyOf;
  }

  get size(): number {
    return this.#items.length;
  }

  get top(): T | undefined {
    return this.#items[0];
  }

  /** Returns a copy of the items, in no particular order. */
  all(): T[] {
    return this.#items.slice();
  }

  /** Inserts an item, or moves one whose key has changed. */
  update(item: T): void {
    this.#sift(item, item.heapIndex === NOT_IN_HEAP ? this.size : item.heapIndex);
  }

  delete(item: T): void {
    if (item.heapIndex === NOT_IN_HEAP) return;
    const last = this.#items.pop();
    if (last && last !== item) this.#sift(last, item.heapIndex);
    item.heapIndex = NOT_IN_HEAP;
  }

  /** Sifts `item` up or down from index `start` to where it belongs. */
  #sift(item: T, start: number): void {
    const items = this.#items;
    const keyOf = this.#keyOf;
    const key = keyOf(item);
    let index = start;
    while (index > 0) {
      const parent = items[(index - 1) >> 1];
      if (!parent || keyOf(parent) <= key) break;
      index = this.#move(parent, index);
    }
    while (index >= start) {
      const left = items[2 * index + 1];
      const right = items[2 * index + 2];
      const child = left && right && keyOf(right) < keyOf(left) ? right : left;
      if (!child || keyOf(child) >= key) break;
      index = this.#move(child, index);
    }
    this.#move(item, index);
  }

  /** Returns the index that the item has vacated. */
  #move(item: T, index: number): number {
    const vacated = item.heapIndex;
    this.#items[index] = item;
    item.heapIndex = index;
    return vacated;
  }
}

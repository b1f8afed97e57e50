import type { Clock } from './clock.js';
import { Deadlines, UNSCHEDULED, type Scheduled } from './deadlines.js';

export interface Expiring<V> extends Scheduled {
  readonly key: string;
  value: V;
}

/** A map whose entries expire. When it is full, it evicts the entry that would expire first. */
export class ExpiringMap<V> {
  readonly #clock: Clock;
  readonly #capacity: () => number;
  readonly #onRemove: ((key: string, value: V) => void) | undefined;
  readonly #entries = new Map<string, Expiring<V>>();
  readonly #deadlines: Deadlines<Expiring<V>>;

  /** `onRemove` is called for each entry that expires, is evicted or is deleted. */
  constructor(
    clock: Clock,
    capacity = (): number => Infinity,
    onRemove?: (key: string, value: V) => void,
  ) {
    this.#onRemove = onRemove;
    this.#clock = clock;
    this.#capacity = capacity;
    this.#deadlines = new Deadlines(clock, (entry) => this.delete(entry.key));
  }

  get size(): number {
    return this.#entries.size;
  }

  get(key: string): V | undefined {
    const entry = this.#entries.get(key);
    return entry && entry.dueMs > this.#clock.monotonicMs() ? entry.value : undefined;
  }

  set(key: string, value: V, ttlMs: number): void {
    let entry = this.#entries.get(key);
    if (entry) {
      entry.value = value;
    } else {
      if (this.size >= this.#capacity()) this.#deadlines.expireDue(Infinity, 1);
      entry = { key, value, dueMs: Infinity, heapIndex: UNSCHEDULED };
      this.#entries.set(key, entry);
    }
    this.#deadlines.set(entry, this.#clock.monotonicMs() + ttlMs);
  }

  delete(key: string): void {
    const entry = this.#entries.get(key);
    if (!entry) return;
    this.#deadlines.delete(entry);
    this.#entries.delete(key);
    this.#onRemove?.(key, entry.value);
  }

  /** The iterator stays valid while the map changes, so it can be read a little at a time. */
  entries(): Iterable<Readonly<Expiring<V>>> {
    return this.#entries.values();
  }
}

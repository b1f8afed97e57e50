import type { ShareKey } from './shares.js';

/** Runs a limited number of jobs at a time. The addresses, or other keys, that wait take turns. */
export class RoundRobin<Key = ShareKey> {
  /** The address whose turn is next comes first. */
  readonly #waiting = new Map<Key, (() => void)[]>();
  #freePlaces: number;

  constructor(places = 1) {
    this.#freePlaces = places;
  }

  waitingFor(share: Key): number {
    return this.#waiting.get(share)?.length ?? 0;
  }

  async run<T>(share: Key, work: () => Promise<T>): Promise<T> {
    if (this.#freePlaces > 0) {
      this.#freePlaces--;
    } else {
      const waiting = this.#waiting.get(share) ?? [];
      this.#waiting.set(share, waiting);
      await new Promise<void>((resolve) => waiting.push(resolve));
    }
    try {
      return await work();
    } finally {
      this.#passTurn();
    }
  }

  #passTurn(): void {
    const [next] = this.#waiting;
    if (!next) {
      this.#freePlaces++;
      return;
    }
    const [share, waiting] = next;
    this.#waiting.delete(share);
    waiting.shift()?.();
    if (waiting.length > 0) this.#waiting.set(share, waiting);
  }
}

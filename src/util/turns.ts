/** Runs a limited number of jobs at a time. Each key's jobs run in order, and the keys that wait take turns. */
export class Turns {
  /** How many jobs are running or waiting. */
  size = 0;
  readonly #places: number;
  /** The key whose turn is next comes first. */
  readonly #waiting = new Map<string, (() => void)[]>();

  constructor(places = 1) {
    this.#places = places;
  }

  waitingFor(key: string): number {
    return this.#waiting.get(key)?.length ?? 0;
  }

  /** The job never starts before this returns. */
  async run<T>(job: () => Promise<T>, key = ''): Promise<T> {
    await new Promise<void>((start) => {
      const waiting = this.#waiting.get(key);
      if (++this.size <= this.#places) start();
      else if (waiting) waiting.push(start);
      else this.#waiting.set(key, [start]);
    });
    try {
      return await job();
    } finally {
      this.size--;
      this.#passTurn();
    }
  }

  #passTurn(): void {
    const [next] = this.#waiting;
    if (!next) return;
    const [key, waiting] = next;
    this.#waiting.delete(key);
    waiting.shift()?.();
    if (waiting.length > 0) this.#waiting.set(key, waiting);
  }
}

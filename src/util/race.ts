/** Runs attempts side by side. The first to succeed wins, and the others are aborted. */
export class Race<T> {
  /** Resolves to undefined if the race is ended without a winner. */
  readonly winner: Promise<T | undefined>;
  readonly errors: unknown[] = [];
  readonly #running = new Set<AbortController>();
  readonly #over = new AbortController();
  #resolve: ((winner: T | undefined) => void) | undefined;

  /** The race ends when `stopped` aborts. */
  constructor(stopped?: AbortSignal) {
    this.winner = new Promise((resolve) => (this.#resolve = resolve));
    if (stopped?.aborted) this.end();
    else stopped?.addEventListener('abort', () => this.end(), { signal: this.signal });
  }

  /** Aborts when the race is over. */
  get signal(): AbortSignal {
    return this.#over.signal;
  }

  /** Resolves when the attempt has ended, either way. Its signal aborts unless it wins. */
  async add(attempt: (signal: AbortSignal) => Promise<T>): Promise<void> {
    if (this.signal.aborted) return;
    const controller = new AbortController();
    this.#running.add(controller);
    try {
      const result = await attempt(controller.signal);
      this.#running.delete(controller);
      this.end(result);
    } catch (error) {
      this.#running.delete(controller);
      this.errors.push(error);
      controller.abort();
    }
  }

  end(winner?: T): void {
    this.#resolve?.(winner);
    this.#over.abort();
    for (const controller of this.#running) controller.abort();
  }
}

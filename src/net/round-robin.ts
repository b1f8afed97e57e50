import type { ShareKey } from './shares.js';

/** Runs one piece of work at a time, taking the addresses that wait in turn. */
export class RoundRobin {
  /** The address whose turn is next comes first. */
  readonly #waiting = new Map<ShareKey, (() => void)[]>();
  #isBusy = false;

  waitingFor(share: ShareKey): number {
    return this.#waiting.get(share)?.length ?? 0;
  }

  async run<T>(share: ShareKey, work: () => Promise<T>): Promise<T> {
    if (this.#isBusy) {
      const waiting = this.#waiting.get(share) ?? [];
      this.#waiting.set(share, waiting);
      await new Promise<void>((resolve) => waiting.push(resolve));
    }
    this.#isBusy = true;
    try {
      return await work();
    } finally {
      this.#passTurn();
    }
  }

  #passTurn(): void {
    const [next] = this.#waiting;
    this.#isBusy = next !== undefined;
    if (!next) return;
    const [share, waiting] = next;
    this.#waiting.delete(share);
    waiting.shift()?.();
    if (waiting.length > 0) this.#waiting.set(share, waiting);
  }
}

export interface Rate {
  readonly burst: number;
  readonly perSecond: number;
}

export class TokenBucket {
  readonly #rate: Rate;
  /** When the bucket will be full again. */
  #fullAtMs = -Infinity;

  constructor(rate: Rate) {
    this.#rate = rate;
  }

  /** How long it is until there is a token. */
  waitMs(nowMs: number): number {
    const { burst, perSecond } = this.#rate;
    return Math.max(0, this.#fullAtMs - nowMs - (1000 * (burst - 1)) / perSecond);
  }

  /** Takes a token. If there is none, the bucket goes into debt and the next wait is longer. */
  take(nowMs: number): void {
    this.#fullAtMs = Math.max(this.#fullAtMs, nowMs) + 1000 / this.#rate.perSecond;
  }

  tryTake(nowMs: number): boolean {
    if (this.waitMs(nowMs) > 0) return false;
    this.take(nowMs);
    return true;
  }
}

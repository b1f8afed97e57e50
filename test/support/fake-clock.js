/** A clock that moves only when told to. */
export class FakeClock {
  #nowMs = 0;
  #wallOffsetMs;
  #timers = new Set();

  constructor(wallMs = Date.UTC(2030, 0, 15)) {
    this.#wallOffsetMs = wallMs;
  }

  wallMs = () => this.#wallOffsetMs + this.#nowMs;
  monotonicMs = () => this.#nowMs;

  /** When each pending timer is due. */
  get dueTimes() {
    return [...this.#timers].map(({ dueMs }) => dueMs);
  }

  after(delayMs, run) {
    const timer = { dueMs: this.#nowMs + Math.max(0, delayMs), run };
    this.#timers.add(timer);
    return { cancel: () => this.#timers.delete(timer) };
  }

  advance(ms) {
    const endMs = this.#nowMs + ms;
    for (;;) {
      let next;
      for (const timer of this.#timers) if (!next || timer.dueMs < next.dueMs) next = timer;
      if (!next || next.dueMs > endMs) break;
      this.#timers.delete(next);
      this.#nowMs = Math.max(this.#nowMs, next.dueMs);
      next.run();
    }
    this.#nowMs = endMs;
  }

  /** Time passes but no timer runs, as when the event loop is busy. */
  skip(ms) {
    this.#nowMs += ms;
  }

  stepWall(ms) {
    this.#wallOffsetMs += ms;
  }
}

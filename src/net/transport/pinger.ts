import type { Clock, Timer } from '../../util/clock.js';

const ANSWER_MS = 20_000;
/** With more than this written since the last answered ping, the other end may just not have read as far as the ping. */
const UNREAD_BYTES = 4096;

interface PingActions {
  ping(): void;
  /** True while this end does not read, and so cannot see a pong. */
  isPaused(): boolean;
  dead(): void;
}

/**
 * Pings a quiet WebSocket, because proxies cut quiet connections. It also notices that the other end
 * has vanished, which the kernel's keepalive cannot do through a proxy.
 */
export class Pinger {
  readonly #clock: Clock;
  readonly #quietMs: number;
  readonly #actions: PingActions;
  #timer: Timer;
  #activeMs: number;
  #awaitsAnswer = false;
  #writtenBytes = 0;
  #confirmedBytes = 0;
  /** What had been written before each unanswered ping. Its pong confirms only that much. */
  readonly #pingedAtBytes: number[] = [];

  constructor(clock: Clock, quietMs: number, actions: PingActions) {
    this.#clock = clock;
    this.#quietMs = quietMs;
    this.#actions = actions;
    this.#activeMs = clock.monotonicMs();
    this.#timer = clock.after(quietMs, () => this.#check());
  }

  heard(): void {
    this.#activeMs = this.#clock.monotonicMs();
    this.#awaitsAnswer = false;
  }

  wrote(bytes: number): void {
    this.#activeMs = this.#clock.monotonicMs();
    this.#writtenBytes += bytes;
  }

  answered(): void {
    this.#confirmedBytes = this.#pingedAtBytes.shift() ?? this.#confirmedBytes;
  }

  stop(): void {
    this.#timer.cancel();
  }

  #check(): void {
    const nowMs = this.#clock.monotonicMs();
    const isExcused =
      this.#writtenBytes - this.#confirmedBytes > UNREAD_BYTES || this.#actions.isPaused();
    if (this.#awaitsAnswer && !isExcused) {
      this.#actions.dead();
      return;
    }
    const leftMs = this.#activeMs + this.#quietMs - nowMs;
    this.#awaitsAnswer = leftMs <= 0;
    this.#timer = this.#clock.after(leftMs > 0 ? leftMs : ANSWER_MS, () => this.#check());
    if (leftMs > 0) return;
    this.#activeMs = nowMs;
    this.#pingedAtBytes.push(this.#writtenBytes);
    this.#actions.ping();
  }
}

import type { Clock, Timer } from '../../util/clock.js';
import { TokenBucket } from '../../util/token-bucket.js';

const MESSAGE_RATE = { burst: 250, perSecond: 100 };
/** For frames of any kind, since pings and refused messages cost time too. */
const FRAME_RATE = { burst: 2000, perSecond: 2000 };

/** Rate-limits one socket's frames and messages. While `isWaiting`, the socket must not be read. */
export class Pace {
  readonly #clock: Clock;
  readonly #onChange: () => void;
  readonly #messages = new TokenBucket(MESSAGE_RATE);
  readonly #frames = new TokenBucket(FRAME_RATE);
  #wait: Timer | undefined;

  /** `onChange` is called when `isWaiting` has changed. */
  constructor(clock: Clock, onChange: () => void) {
    this.#clock = clock;
    this.#onChange = onChange;
  }

  get isWaiting(): boolean {
    return this.#wait !== undefined;
  }

  /** Returns false if frames come too fast. */
  countFrame(): boolean {
    return this.#takeOnCredit(this.#frames);
  }

  /** Returns false if the message must be refused. A node is slowed instead, since it ignores errors. */
  countMessage(isFromNode: boolean): boolean {
    if (!isFromNode) return this.#messages.tryTake(this.#clock.monotonicMs());
    this.#takeOnCredit(this.#messages);
    return true;
  }

  stop(): void {
    this.#wait?.cancel();
  }

  #takeOnCredit(bucket: TokenBucket): boolean {
    const nowMs = this.#clock.monotonicMs();
    bucket.take(nowMs);
    if (bucket.waitMs(nowMs) === 0) return true;
    if (!this.#wait) this.#waitOutDebt(bucket);
    return false;
  }

  #waitOutDebt(bucket: TokenBucket): void {
    const waitMs = bucket.waitMs(this.#clock.monotonicMs());
    this.#wait =
      waitMs > 0
        ? this.#clock.after(Math.ceil(waitMs), () => this.#waitOutDebt(bucket))
        : undefined;
    this.#onChange();
  }
}

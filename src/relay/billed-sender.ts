import type { ShareKey } from '../net/shares.js';
import { Sender, type Shaper } from './shaper.js';

export interface SharedRate {
  readonly sharedShaper: Shaper;
  /** How much of that shaper's rate one billed byte takes. It is 0 while the budget is not paced. */
  readonly billedWeight: number;
}

/** Sends payload through the shared shaper, and makes it wait for the headers and acknowledgements that go with it. */
export class BilledSender {
  readonly #rate: SharedRate;
  readonly #sender: Sender;
  /** What the shaper must grant before any more payload. */
  #owedBytes = 0;

  constructor(
    rate: SharedRate,
    share: ShareKey,
    receiver: ShareKey,
    onGrant: (bytes: number) => void,
  ) {
    this.#rate = rate;
    this.#sender = new Sender(share, (bytes) => onGrant(this.#payloadOf(bytes)), receiver);
  }

  /** Returns how many of `bytes` may go now. `overheadBytes` is what else has been billed since the last call. */
  request(bytes: number, overheadBytes: number): number {
    const { sharedShaper, billedWeight } = this.#rate;
    const extraBytes = Math.max(0, Math.round((bytes + overheadBytes) * billedWeight) - bytes);
    this.#owedBytes += extraBytes;
    return this.#payloadOf(sharedShaper.request(this.#sender, bytes + extraBytes));
  }

  cancel(): void {
    this.#rate.sharedShaper.cancel(this.#sender);
  }

  #payloadOf(grantedBytes: number): number {
    const paidBytes = Math.min(grantedBytes, this.#owedBytes);
    this.#owedBytes -= paidBytes;
    return grantedBytes - paidBytes;
  }
}

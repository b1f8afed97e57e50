import type { Timer } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import { printable } from '../../util/text.js';
import { Turns } from '../../util/turns.js';
import { exchange } from '../../net/transport/exchange.js';
import { backoffMs } from '../../util/backoff.js';
import type { Bodies } from '../../wire/message-types.js';
import { decodeMessage, encodeMessage } from '../../wire/messages.js';
import type { Lifecycle } from '../../wire/records.js';
import { verifiedReplacements, type Replacement } from '../../wire/services.js';
import type { Host } from '../service.js';

export const EXCHANGE_MS = 5000;
const MIN_INTERVAL_MS = 5000;
const MAX_ACK_BYTES = 512 * 1024;

export const TRACKER_STATES = ['pending', 'up', 'refusing', 'down'] as const;
export type TrackerState = (typeof TRACKER_STATES)[number];

const PROBLEMS = {
  down: {
    text: 'a tracker is not answering',
    cure: 'Check its address in tracker_endpoints, or remove it. The relay keeps trying.',
  },
  refusing: {
    text: 'a tracker refuses this service',
    cure: "Check advertised_routes and this host's clock, or ask the tracker's operator.",
  },
};

/** Announces to one tracker, one request at a time, so that an old *serving* cannot arrive after *draining*. */
export class Tracker {
  readonly endpoint: string;
  state: TrackerState = 'pending';
  /** Why the tracker is refusing or down. This may be the tracker's own text. */
  cause = '';
  replacements: readonly Replacement[] = [];
  readonly #host: Host;
  readonly #exchanges = new Turns();
  #failures = 0;
  #next: Timer | undefined;
  #lifecycle: Lifecycle = 'serving';
  #drainDeadlineMs = 0;

  constructor(endpoint: string, host: Host) {
    this.endpoint = endpoint;
    this.#host = host;
  }

  get busy(): boolean {
    return this.#exchanges.size > 0;
  }

  get #problem() {
    return { code: 'tracker', subject: this.endpoint };
  }

  /** Any announce but *stopped* is repeated, until another lifecycle is announced. */
  announce(lifecycle: Lifecycle, drainDeadlineMs = 0): void {
    this.#next?.cancel();
    this.#next = undefined;
    if (lifecycle === 'stopped') this.#host.problems.clear(this.#problem);
    this.#lifecycle = lifecycle;
    this.#drainDeadlineMs = drainDeadlineMs;
    const exchanged = this.#exchanges.run(() => this.#exchange(lifecycle, drainDeadlineMs));
    void exchanged.then((askedMs) => {
      if (this.#lifecycle === 'stopped' || this.busy || this.#next) return;
      const intervalMs = Math.max(
        MIN_INTERVAL_MS,
        Math.min(askedMs, this.#host.ownRecord.lifeMs / 2),
      );
      this.#repeatIn(intervalMs);
    });
  }

  /** Announces a changed record after the shortest allowed interval. */
  announceSoon(): void {
    this.#repeatIn(MIN_INTERVAL_MS);
  }

  #repeatIn(delayMs: number): void {
    this.#next?.cancel();
    this.#next = this.#host.clock.after(delayMs, () =>
      this.announce(this.#lifecycle, this.#drainDeadlineMs),
    );
  }

  /** Resolves to the time to wait before the next announce. */
  async #exchange(lifecycle: Lifecycle, drainDeadlineMs: number): Promise<number> {
    try {
      const ack = await this.#send(lifecycle, drainDeadlineMs);
      if (ack.accepted || ack.entries.length > 0) {
        const { identity } = this.#host;
        this.replacements = verifiedReplacements(ack.entries, identity, this.#host.clock.wallMs());
      }
      this.#setState(ack.accepted ? 'up' : 'refusing', ack.accepted ? '' : ack.reason);
      this.#failures = 0;
      return ack.nextAnnounceAfterSeconds * 1000;
    } catch (error) {
      this.#setState('down', messageOf(error));
      return backoffMs({ firstMs: MIN_INTERVAL_MS, longestMs: 60_000 }, ++this.#failures);
    }
  }

  async #send(lifecycle: Lifecycle, drainDeadlineMs: number): Promise<Bodies['announceAck']> {
    const packet = encodeMessage('announce', this.#host.ownRecord.sign(lifecycle, drainDeadlineMs));
    const limits = { timeoutMs: EXCHANGE_MS, maxReplyBytes: MAX_ACK_BYTES };
    const frame = await exchange(this.endpoint, packet, limits);
    const reply = decodeMessage(frame);
    if (reply?.type !== 'announceAck') throw new Error('the answer is not an acknowledgement');
    return reply.body;
  }

  #setState(state: Exclude<TrackerState, 'pending'>, cause: string): void {
    const before = this.state;
    this.state = state;
    this.cause = printable(cause.slice(0, 200));
    const { problems, log } = this.#host;
    const details = { tracker: this.endpoint };
    if (state === 'up') {
      problems.clear(this.#problem);
      if (before !== 'up')
        log.info(details, before === 'pending' ? 'listed by a tracker' : 'a tracker is back');
    } else if (this.#lifecycle !== 'stopped') {
      const problem = { ...this.#problem, ...PROBLEMS[state] };
      problems.raise({ ...problem, cause: `${this.endpoint}: ${this.cause}` }, details);
    }
  }
}

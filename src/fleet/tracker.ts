import type { Clock, Timer } from '../base/clock.js';
import { requireEndpoint } from '../base/endpoint.js';
import { messageOf } from '../base/errors.js';
import type { Logger } from '../observe/log.js';
import { exchange } from '../wire/exchange.js';
import type { Bodies } from '../wire/message-types.js';
import { decodeMessage, encodeMessage } from '../wire/messages.js';
import type { Lifecycle } from '../wire/records.js';
import { verifiedReplacements, type Replacement } from '../wire/services.js';
import type { SelfRecord } from './self-record.js';

export const EXCHANGE_MS = 5000;
const SHORTEST_GAP_MS = 5000;
const MAX_ACK_BYTES = 512 * 1024;

export const TRACKER_STATES = ['pending', 'up', 'refusing', 'down'] as const;
export type TrackerState = (typeof TRACKER_STATES)[number];

/** Announces to one tracker. It has one exchange at a time: a late *serving* would undo a drain. */
export class Tracker {
  readonly endpoint: string;
  state: TrackerState = 'pending';
  /** Why it is refusing or down. It may be the tracker's own text. */
  cause = '';
  replacements: readonly Replacement[] = [];
  readonly #clock: Clock;
  readonly #self: SelfRecord;
  readonly #log: Logger;
  #exchanges = Promise.resolve();
  #unfinished = 0;
  #retryMs = SHORTEST_GAP_MS;
  #next: Timer | undefined;
  #retired = false;

  constructor(endpoint: string, clock: Clock, self: SelfRecord, log: Logger) {
    this.endpoint = endpoint;
    this.#clock = clock;
    this.#self = self;
    this.#log = log;
  }

  get busy(): boolean {
    return this.#unfinished > 0;
  }

  /** *Serving* repeats itself, until anything else is announced. */
  announce(lifecycle: Lifecycle, drainDeadlineMs = 0): void {
    this.#next?.cancel();
    this.#next = undefined;
    this.#retired = lifecycle !== 'serving';
    this.#unfinished++;
    this.#exchanges = this.#exchanges.then(async () => {
      const askedMs = await this.#exchange(lifecycle, drainDeadlineMs);
      this.#unfinished--;
      if (this.#retired || this.busy || this.#next) return;
      const gapMs = Math.max(SHORTEST_GAP_MS, Math.min(askedMs, this.#self.lifeMs / 2));
      this.#next = this.#clock.after(gapMs, () => this.announce('serving'));
    });
  }

  /** The record has changed, so the next announce comes as soon as the spacing allows. */
  announceSoon(): void {
    this.#next?.cancel();
    this.#next = this.#clock.after(SHORTEST_GAP_MS, () => this.announce('serving'));
  }

  /** Resolves to the time that should pass before the next one. */
  async #exchange(lifecycle: Lifecycle, drainDeadlineMs: number): Promise<number> {
    try {
      const ack = await this.#send(lifecycle, drainDeadlineMs);
      if (ack.accepted || ack.entries.length > 0) {
        const { identity } = this.#self;
        this.replacements = verifiedReplacements(ack.entries, identity, this.#clock.wallMs());
      }
      this.#become(ack.accepted ? 'up' : 'refusing', ack.accepted ? '' : ack.reason);
      this.#retryMs = SHORTEST_GAP_MS;
      return ack.nextAnnounceAfterSeconds * 1000;
    } catch (error) {
      this.#become('down', messageOf(error));
      const delayMs = this.#retryMs;
      this.#retryMs = Math.min(2 * delayMs, 60_000);
      return delayMs;
    }
  }

  async #send(lifecycle: Lifecycle, drainDeadlineMs: number): Promise<Bodies['announceAck']> {
    const packet = encodeMessage('announce', this.#self.sign(lifecycle, drainDeadlineMs));
    const limits = { timeoutMs: EXCHANGE_MS, maxReplyBytes: MAX_ACK_BYTES };
    const frame = await exchange(requireEndpoint(this.endpoint), packet, limits);
    if (!frame) throw new Error('closed without an answer');
    const reply = decodeMessage(frame);
    if (reply?.type !== 'announceAck') throw new Error('the answer is not an acknowledgement');
    return reply.body;
  }

  #become(state: TrackerState, cause: string): void {
    const before = this.state;
    this.state = state;
    this.cause = cause.slice(0, 200);
    if (state === before) return;
    const facts = { tracker: this.endpoint, cause: this.cause || undefined };
    if (state === 'down') this.#log.warn(facts, 'a tracker is not answering');
    else if (state === 'refusing') this.#log.warn(facts, 'a tracker refuses this service');
    else this.#log.info(facts, before === 'pending' ? 'listed by a tracker' : 'a tracker is back');
  }
}

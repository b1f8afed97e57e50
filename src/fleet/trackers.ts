import { waitUntil, type Clock } from '../base/clock.js';
import { plainEndpoint } from '../base/endpoint.js';
import type { Logger } from '../observe/log.js';
import type { Entry } from '../wire/message-types.js';
import { rank } from '../wire/services.js';
import type { SelfRecord } from './self-record.js';
import { EXCHANGE_MS, Tracker } from './tracker.js';

/** How long an exit waits for a tracker that was already down. */
const LAST_CHANCE_MS = 1000;

/** All trackers, each on its own. */
export class Trackers {
  readonly #clock: Clock;
  readonly #self: SelfRecord;
  readonly #log: Logger;
  readonly #byEndpoint = new Map<string, Tracker>();
  /** Dropped ones are kept, so that one added again takes its turn behind its own *stopped*. */
  readonly #dropped = new Map<string, Tracker>();
  #routes = '';
  #draining = false;

  constructor(clock: Clock, self: SelfRecord, log: Logger) {
    this.#clock = clock;
    this.#self = self;
    this.#log = log;
  }

  all(): Tracker[] {
    return [...this.#byEndpoint.values()];
  }

  /** Starts announcing to those of `endpoints` that are new, and signs off from all others. */
  follow(endpoints: readonly string[], routes: readonly string[]): void {
    if (this.#draining) return;
    const wanted = new Set(endpoints.map(plainEndpoint));
    const hasMoved = routes.join() !== this.#routes;
    this.#routes = routes.join();
    for (const tracker of this.all()) {
      if (wanted.delete(tracker.endpoint)) {
        if (hasMoved) tracker.announceSoon();
        continue;
      }
      this.#dropped.set(tracker.endpoint, tracker);
      this.#byEndpoint.delete(tracker.endpoint);
      tracker.announce('stopped');
    }
    for (const endpoint of wanted) {
      const tracker =
        this.#dropped.get(endpoint) ?? new Tracker(endpoint, this.#clock, this.#self, this.#log);
      this.#byEndpoint.set(endpoint, tracker);
      tracker.announce('serving');
    }
  }

  replacements(): Entry[] {
    const listed = this.all().flatMap((tracker) => tracker.replacements);
    return rank(listed, this.#self.identity, this.#clock.wallMs()).map(({ entry }) => entry);
  }

  announceDraining(deadlineMs: number): void {
    this.#draining = true;
    for (const tracker of this.all()) tracker.announce('draining', deadlineMs);
  }

  /** Waits for the trackers that answer: each may have three exchanges to get through. */
  async announceStopped(): Promise<void> {
    const trackers = this.all();
    for (const tracker of trackers) tracker.announce('stopped');
    await waitUntil(this.#clock, LAST_CHANCE_MS, () => trackers.every(({ busy }) => !busy));
    await waitUntil(this.#clock, 3 * EXCHANGE_MS, () =>
      trackers.every(({ busy, state }) => !busy || state === 'down'),
    );
  }
}

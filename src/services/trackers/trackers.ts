import { plainEndpoint } from '../../net/endpoint.js';
import { every, waitUntil, type Timer } from '../../util/clock.js';
import { zeroes } from '../../util/counts.js';
import type { Entry } from '../../wire/message-types.js';
import { rank } from '../../wire/services.js';
import type { DrainReason, Host, Service } from '../service.js';
import { by, gauge, type ServiceStatus, type StatusRow } from '../status.js';
import type { Settings } from './settings.js';
import { EXCHANGE_MS, TRACKER_STATES, Tracker } from './tracker.js';

/** How long an exit waits for a tracker that was already down. */
const LAST_CHANCE_MS = 1000;
const CHECK_MS = 1000;
const TONES = { pending: 'warn', up: 'good', refusing: 'bad', down: 'bad' } as const;

/** Runs one independent `Tracker` for each configured endpoint. */
export class Trackers implements Service {
  readonly metrics = [
    gauge('trackers', 'Trackers, by the outcome of their last announce', () => {
      const counts = zeroes(TRACKER_STATES);
      for (const { state } of this.all()) counts[state]++;
      return by('state', counts);
    }),
  ];
  readonly #host: Host;
  readonly #settings: Settings;
  readonly #byEndpoint = new Map<string, Tracker>();
  /** Removed trackers are reused if added again, so that the new *serving* is sent after the pending *stopped*. */
  readonly #dropped = new Map<string, Tracker>();
  #routes = '';
  #draining = false;
  /** The wall time since which the relay is paused or out of budget, or 0 while it serves. */
  #unavailableSinceMs = 0;
  readonly #checks: Timer;

  constructor(host: Host, settings: Settings) {
    this.#host = host;
    this.#settings = settings;
    this.#checks = every(host.clock, CHECK_MS, () => this.#checkAvailability());
    host.relay.on('pauseChanged', () => this.#checkAvailability());
    this.reload();
  }

  summarise = () => ({ hasTrackers: this.#settings.tracker_endpoints.length > 0 });

  status(): ServiceStatus {
    const rows = this.all().map(({ endpoint, state, cause }): StatusRow => ({
      text: endpoint,
      state,
      tone: TONES[state],
      detail: cause,
    }));
    if (rows.length === 0) rows.push({ text: 'None are set.' });
    return { title: 'Trackers', rows };
  }

  all(): Tracker[] {
    return [...this.#byEndpoint.values()];
  }

  /** Starts announcing to trackers that were added, and announces *stopped* to those removed. */
  reload(): void {
    const { tracker_endpoints: endpoints, advertised_routes: routes } = this.#settings;
    if (this.#draining) return;
    this.#checkAvailability();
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
      const tracker = this.#dropped.get(endpoint) ?? new Tracker(endpoint, this.#host);
      this.#byEndpoint.set(endpoint, tracker);
      this.#announce(tracker);
    }
  }

  replacements(): Entry[] {
    const listed = this.all().flatMap((tracker) => tracker.replacements);
    return rank(listed, this.#host.identity, this.#host.clock.wallMs()).map(({ entry }) => entry);
  }

  drain(_reason: DrainReason, deadlineMs: number): void {
    this.#draining = true;
    this.#checks.cancel();
    for (const tracker of this.all()) tracker.announce('draining', deadlineMs);
  }

  /** Announces *stopped*. A tracker that is up may have two exchanges queued before that, so it gets time for three. */
  async stop(): Promise<void> {
    this.#checks.cancel();
    const trackers = this.all();
    for (const tracker of trackers) tracker.announce('stopped');
    await waitUntil(this.#host.clock, LAST_CHANCE_MS, () => trackers.every(({ busy }) => !busy));
    await waitUntil(this.#host.clock, 3 * EXCHANGE_MS, () =>
      trackers.every(({ busy, state }) => !busy || state === 'down'),
    );
  }

  /** A relay that is paused or out of budget says *draining*, so that trackers send no peers to it. */
  #checkAvailability(): void {
    const isUnavailable = this.#host.relay.unavailable !== undefined;
    if (this.#draining || isUnavailable === this.#unavailableSinceMs > 0) return;
    this.#unavailableSinceMs = isUnavailable ? this.#host.clock.wallMs() : 0;
    for (const tracker of this.all()) this.#announce(tracker);
  }

  #announce(tracker: Tracker): void {
    const sinceMs = this.#unavailableSinceMs;
    tracker.announce(sinceMs > 0 ? 'draining' : 'serving', sinceMs);
  }
}

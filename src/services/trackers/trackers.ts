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
const BUDGET_CHECK_MS = 1000;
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
  /** Removed trackers are kept. If one is added again, its *serving* must follow its *stopped*. */
  readonly #dropped = new Map<string, Tracker>();
  #routes = '';
  #draining = false;
  /** The wall time at which the budget was found spent, or 0 while there is some left. */
  #spentAtMs = 0;
  readonly #budgetChecks: Timer;

  constructor(host: Host, settings: Settings) {
    this.#host = host;
    this.#settings = settings;
    this.#budgetChecks = every(host.clock, BUDGET_CHECK_MS, () => this.#checkBudget());
    this.reload();
  }

  status(): ServiceStatus {
    const rows = this.all().map(({ endpoint, state, cause }): StatusRow => ({
      text: endpoint,
      state,
      tone: TONES[state],
      detail: cause,
    }));
    if (rows.length === 0) rows.push({ text: 'None are set.' });
    return { title: 'Trackers', rows, problems: [] };
  }

  all(): Tracker[] {
    return [...this.#byEndpoint.values()];
  }

  /** Starts announcing to trackers that were added, and announces *stopped* to those removed. */
  reload(): void {
    const { tracker_endpoints: endpoints, advertised_routes: routes } = this.#settings;
    if (this.#draining) return;
    this.#checkBudget();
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
    this.#budgetChecks.cancel();
    for (const tracker of this.all()) tracker.announce('draining', deadlineMs);
  }

  /** Waits for the trackers that answer: each may have three exchanges queued. */
  async stop(): Promise<void> {
    this.#budgetChecks.cancel();
    const trackers = this.all();
    for (const tracker of trackers) tracker.announce('stopped');
    await waitUntil(this.#host.clock, LAST_CHANCE_MS, () => trackers.every(({ busy }) => !busy));
    await waitUntil(this.#host.clock, 3 * EXCHANGE_MS, () =>
      trackers.every(({ busy, state }) => !busy || state === 'down'),
    );
  }

  /** A relay whose budget is spent says *draining*, so that trackers send no peers to it. */
  #checkBudget(): void {
    const isSpent = this.#host.relay.budget.leftBytes === 0;
    if (isSpent === this.#spentAtMs > 0) return;
    this.#spentAtMs = isSpent ? this.#host.clock.wallMs() : 0;
    for (const tracker of this.all()) this.#announce(tracker);
  }

  #announce(tracker: Tracker): void {
    tracker.announce(this.#spentAtMs > 0 ? 'draining' : 'serving', this.#spentAtMs);
  }
}

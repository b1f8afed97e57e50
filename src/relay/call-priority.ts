import type { ShareKey } from '../net/shares.js';
import type { Clock } from '../util/clock.js';
import { ExpiringMap } from '../util/expiring-map.js';
import type { Contender } from './interfaces.js';
import type { HostKey } from './reservation-index.js';

/** A host is not keeping up once a call has waited this long. */
const BACKLOG_MS = 2000;
/** How long a served address is remembered: long enough for a slow host to serve a full queue. */
const MEMORY_MS = 30_000;
const MAX_REMEMBERED = 20_000;

const keyOf = (host: HostKey, share: ShareKey): string => `${host} ${share}`;

/**
 * Picks a host's next call: normally the earliest. During a backlog, addresses take turns instead.
 * Otherwise a few addresses could keep a slow host busy until everyone else's calls time out.
 */
export class CallPriority {
  readonly #clock: Clock;
  /** For each host and address, the serial number of the last call that went through. */
  readonly #lastServed: ExpiringMap<number>;
  #serial = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#lastServed = new ExpiringMap(clock, () => MAX_REMEMBERED);
  }

  get size(): number {
    return this.#lastServed.size;
  }

  served(host: HostKey, share: ShareKey): void {
    this.#lastServed.set(keyOf(host, share), ++this.#serial, MEMORY_MS);
  }

  /** `calls` must be in order of arrival. */
  next<T extends Contender>(host: HostKey, calls: readonly T[]): T | undefined {
    const [first] = calls;
    if (!first || this.#clock.monotonicMs() - first.arrivedMs < BACKLOG_MS) return first;
    const serials = calls.map(({ share }) => this.#lastServed.get(keyOf(host, share)) ?? 0);
    return calls[serials.indexOf(Math.min(...serials))];
  }
}

import type { ShareKey } from '../net/shares.js';
import type { Clock } from '../util/clock.js';
import { ExpiringMap } from '../util/expiring-map.js';
import type { Contender } from './interfaces.js';
import type { HostKey } from './reservation-index.js';

/** A host is not keeping up once a call has waited this long. */
const BACKLOG_MS = 2000;
/** Long enough for a slow host to get round a full queue. */
const MEMORY_MS = 30_000;
const MAX_REMEMBERED = 20_000;

const keyOf = (host: HostKey, share: ShareKey): string => `${host} ${share}`;

/**
 * Picks a host's next call: the earliest, unless there is a backlog. Then addresses take turns, or a few
 * could keep a slow host busy for the whole of every other call's wait.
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

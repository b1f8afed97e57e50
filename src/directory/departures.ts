import { DAY_MS, type Clock } from '../util/clock.js';
import { ExpiringMap } from '../util/expiring-map.js';
import { unpackKey, packKey, type RecordKey } from './record-key.js';
import type { DirectorySettings } from './settings.js';

interface Departure extends RecordKey {
  readonly issuedAtMs: number;
  /** Monotonic times. */
  readonly addedMs: number;
  readonly dueMs: number;
}

/** Remembers when each peer unregistered, so that a replay of an earlier record is refused. */
export class Departures {
  readonly #settings: DirectorySettings;
  readonly #issuedAtMs: ExpiringMap<number>;

  constructor(clock: Clock, settings: DirectorySettings) {
    this.#settings = settings;
    this.#issuedAtMs = new ExpiringMap(clock, () => settings.max_records);
  }

  get size(): number {
    return this.#issuedAtMs.size;
  }

  /** A departure is kept for as long as an earlier record could still pass the clock check. */
  get #keepMs(): number {
    return Math.max(DAY_MS, 2000 * this.#settings.clock_skew_seconds);
  }

  overrides(recordKey: RecordKey, issuedAtMs: number): boolean {
    return this.size > 0 && issuedAtMs <= (this.#issuedAtMs.get(packKey(recordKey)) ?? -1);
  }

  add(recordKey: RecordKey, issuedAtMs: number, lifeMs = this.#keepMs): void {
    this.#issuedAtMs.set(packKey(recordKey), issuedAtMs, lifeMs);
  }

  *all(): Iterable<Departure> {
    for (const { key, value, dueMs } of this.#issuedAtMs.entries()) {
      yield { ...unpackKey(key), issuedAtMs: value, addedMs: dueMs - this.#keepMs, dueMs };
    }
  }
}

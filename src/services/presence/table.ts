import type { Clock } from '../../util/clock.js';
import { ExpiringMap } from '../../util/expiring-map.js';

/** Everything that is stored under an id. The two byte strings have one character per byte. */
export interface PresenceRecord {
  readonly blob: string;
  /** Unix seconds. */
  readonly exp: number;
  readonly writtenAtMs: number;
  /** An HMAC of the poster's key. It recognises the poster without revealing the key. */
  readonly owner: string;
}

export type Verdict = 'ok' | 'owned' | 'stale' | 'store_failed';

/** Stores and finds records: the daemon's own table, or one shared with other daemons. */
export interface PresenceStore {
  put(id: string, record: PresenceRecord): Verdict | Promise<Verdict>;
  get(id: string): PresenceRecord | undefined | Promise<PresenceRecord | undefined>;
}

export class PresenceTable implements PresenceStore {
  /** Called with each id that is written. */
  onWrite: (id: string) => void = () => undefined;
  readonly #clock: Clock;
  readonly #limits: { readonly max_presence_records: number };
  readonly #records: ExpiringMap<PresenceRecord>;

  constructor(clock: Clock, limits: { readonly max_presence_records: number }) {
    this.#clock = clock;
    this.#limits = limits;
    // A full table refuses in `put`; it never drops a live record.
    this.#records = new ExpiringMap(clock);
  }

  get size(): number {
    return this.#records.size;
  }

  get(id: string): PresenceRecord | undefined {
    const record = this.#records.get(id);
    return record && record.exp * 1000 > this.#clock.wallMs() ? record : undefined;
  }

  put(id: string, record: PresenceRecord): Verdict {
    const verdict = this.check(id, record);
    if (verdict === 'ok') this.set(id, record);
    return verdict;
  }

  check(id: string, record: PresenceRecord): Verdict {
    const held = this.get(id);
    if (!held) return this.size < this.#limits.max_presence_records ? 'ok' : 'store_failed';
    if (held.owner !== record.owner) return 'owned';
    return record.exp < held.exp ? 'stale' : 'ok';
  }

  /** Stores a record without checking it. */
  set(id: string, record: PresenceRecord): void {
    this.#records.set(id, record, record.exp * 1000 - this.#clock.wallMs());
    this.onWrite(id);
  }

  ids(): string[] {
    return Array.from(this.#records.entries(), ({ key }) => key);
  }
}

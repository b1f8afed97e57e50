import { Shares, type ShareKey } from '../../net/shares.js';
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
  put(id: string, record: PresenceRecord, share: ShareKey): Verdict | Promise<Verdict>;
  get(id: string): PresenceRecord | undefined | Promise<PresenceRecord | undefined>;
}

export class PresenceTable implements PresenceStore {
  /** Called with each id that is written. */
  onWrite: (id: string) => void = () => undefined;
  /** Called with each id that is removed to make room. */
  readonly onDisplace: ((id: string) => void)[] = [];
  readonly #shares = new Shares(() => new Set<string>());
  readonly #clock: Clock;
  readonly #limits: { readonly max_presence_records: number };
  readonly #records: ExpiringMap<{ readonly record: PresenceRecord; readonly share: ShareKey }>;

  constructor(clock: Clock, limits: { readonly max_presence_records: number }) {
    this.#clock = clock;
    this.#limits = limits;
    this.#records = new ExpiringMap(clock, undefined, (id, { share }) =>
      this.#shares.add(share, -1).items.delete(id),
    );
  }

  get size(): number {
    return this.#records.size;
  }

  get(id: string): PresenceRecord | undefined {
    const record = this.#records.get(id)?.record;
    return record && record.exp * 1000 > this.#clock.wallMs() ? record : undefined;
  }

  /** If the table is full, a new id evicts the oldest record of the address that has the most records. */
  put(id: string, record: PresenceRecord, share: ShareKey): Verdict {
    const verdict = this.check(id, record, share);
    if (verdict !== 'ok') return verdict;
    const [victim] = (this.#isFullFor(id) && this.#shares.toDisplace(share)?.items) || [];
    if (victim) {
      this.#records.delete(victim);
      for (const listener of this.onDisplace) listener(victim);
    }
    this.set(id, record, share);
    return verdict;
  }

  check(id: string, record: PresenceRecord, share: ShareKey): Verdict {
    const held = this.get(id);
    if (!held)
      return this.#isFullFor(id) && !this.#shares.toDisplace(share) ? 'store_failed' : 'ok';
    if (held.owner !== record.owner) return 'owned';
    return record.exp < held.exp ? 'stale' : 'ok';
  }

  /** Stores a record without checks. The file has no addresses, so a loaded record is counted against its owner. */
  set(id: string, record: PresenceRecord, share = record.owner as ShareKey): void {
    this.#records.delete(id);
    this.#records.set(id, { record, share }, record.exp * 1000 - this.#clock.wallMs());
    this.#shares.add(share, 1).items.add(id);
    this.onWrite(id);
  }

  #isFullFor(id: string): boolean {
    return this.size >= this.#limits.max_presence_records && !this.#records.get(id);
  }

  ids(): string[] {
    return Array.from(this.#records.entries(), ({ key }) => key);
  }
}

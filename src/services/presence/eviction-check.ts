import type { SharedStore } from '../service.js';
import type { PresenceTable } from './table.js';

/** How many records each step looks for: few while all is well, since traffic to a store may be billed. */
const SAMPLE_SIZE = 5;
const SEARCH_SIZE = 100;

/** Cycles through the local records, to find those that the store has evicted for lack of memory. */
export class EvictionCheck {
  /** True from the first evicted record, until a whole round finds none. */
  isEvicting = false;
  readonly #store: SharedStore;
  readonly #table: PresenceTable;
  readonly #prefix: string;
  readonly #report: () => void;
  /** The ids left in this round. The oldest, which a store evicts first, are last. */
  #round: string[] = [];
  #isRoundClean = true;

  constructor(store: SharedStore, table: PresenceTable, prefix: string, report: () => void) {
    this.#store = store;
    this.#table = table;
    this.#prefix = prefix;
    this.#report = report;
  }

  /** Checks the next few records, and resolves to the ids of those that the store lacks. */
  async findMissing(): Promise<string[]> {
    if (this.#round.length === 0) {
      if (this.#isRoundClean) this.isEvicting = false;
      this.#isRoundClean = true;
      this.#round = this.#table.ids().reverse();
    }
    const ids = this.#round.splice(this.isEvicting ? -SEARCH_SIZE : -SAMPLE_SIZE);
    const held = await Promise.all(
      ids.map((id) => this.#store.command<unknown[]>('HMGET', this.#prefix + id, 'exp')),
    );
    const missing = ids.filter((id, i) => !held[i]?.[0] && this.#table.get(id));
    if (missing.length > 0 && (await this.#hasEvicted())) {
      this.isEvicting = true;
      this.#isRoundClean = false;
      this.#report();
    }
    return missing;
  }

  /** A missing record may have been deleted by another member, so check INFO. If that fails, assume eviction. */
  async #hasEvicted(): Promise<boolean> {
    const stats = await this.#store.command<unknown>('INFO', 'stats').catch(() => '');
    return !/^evicted_keys:0\b/m.test(String(stats));
  }
}

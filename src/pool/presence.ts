import type { Clock } from '../base/clock.js';
import type { PresenceRecord, PresenceStore, PresenceTable, Verdict } from '../presence/table.js';
import type { Store } from './store.js';

/** After this a request is served from the local table, and so are all others until the store answers. */
const PATIENCE_MS = 250;
const RESTORED_AT_ONCE = 50;

/** `update` may not make a new record. `restore` may not undo a later write with the same exp. */
type Mode = 'post' | 'update' | 'restore';

/** A record leaves the store at its exp, so any that is there is live. */
const PUT = `
local owner, exp, written, blob, life, mode = unpack(ARGV)
local held = redis.call('HMGET', KEYS[1], 'owner', 'exp', 'written')
if held[1] then
  if held[1] ~= owner then return {ok = 'owned'} end
  if tonumber(exp) < tonumber(held[2]) then return {ok = 'stale'} end
  if mode == 'restore' and exp == held[2] and tonumber(written) < tonumber(held[3]) then return {ok = 'stale'} end
elseif mode == 'update' then
  return {ok = 'store_failed'}
end
redis.call('HSET', KEYS[1], 'owner', owner, 'exp', exp, 'written', written, 'blob', blob)
redis.call('PEXPIRE', KEYS[1], life)
return {ok = 'ok'}`;

/**
 * The store decides between posters, in one script. Each member also keeps what was posted through
 * it: to serve while the store is away, and to put back when it returns.
 */
export class PoolPresence implements PresenceStore {
  readonly #clock: Clock;
  readonly #store: Store;
  readonly #prefix: string;
  readonly #table: PresenceTable;
  #overdue = 0;
  /** The store may lack records that the local table has. */
  #isBehind = true;
  #isRestoring = false;

  constructor(clock: Clock, store: Store, prefix: string, table: PresenceTable) {
    this.#clock = clock;
    this.#store = store;
    this.#prefix = `${prefix}presence:`;
    this.#table = table;
    store.on('down', () => (this.#isBehind = true));
  }

  async put(id: string, record: PresenceRecord): Promise<Verdict> {
    const local = this.#table.judge(id, record);
    if (local === 'owned' || local === 'stale') return local;
    const verdict = await this.#ask(() =>
      this.#write(id, record, local === 'ok' ? 'post' : 'update'),
    );
    if (verdict === undefined) {
      this.#isBehind = true;
      return this.#table.put(id, record);
    }
    if (verdict === 'ok') this.#table.put(id, record);
    return verdict;
  }

  async get(id: string): Promise<PresenceRecord | undefined> {
    return (await this.#ask(() => this.#read(id))) ?? this.#table.get(id);
  }

  /** Call it every second or so. */
  async restore(): Promise<void> {
    if (!this.#isBehind || this.#isRestoring || !this.#store.isUp) return;
    [this.#isBehind, this.#isRestoring] = [false, true];
    try {
      const ids = this.#table.ids();
      while (ids.length > 0)
        await Promise.all(ids.splice(-RESTORED_AT_ONCE).map((id) => this.#restoreOne(id)));
    } catch (error) {
      this.#isBehind = true;
      throw error;
    } finally {
      this.#isRestoring = false;
    }
  }

  async #restoreOne(id: string): Promise<void> {
    const record = this.#table.get(id);
    if (!record || (await this.#write(id, record, 'restore')) === 'ok') return;
    const winner = await this.#read(id);
    if (winner && this.#table.get(id) === record) this.#table.set(id, winner);
  }

  /** Undefined where the store is down, slow or failing. */
  #ask<T>(question: () => Promise<T>): Promise<T | undefined> {
    if (!this.#store.isUp || this.#overdue > 0) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      let isOverdue = false;
      const timer = this.#clock.after(PATIENCE_MS, () => {
        isOverdue = true;
        this.#overdue++;
        resolve(undefined);
      });
      const finish = (answer?: T): void => {
        timer.cancel();
        if (isOverdue) this.#overdue--;
        resolve(answer);
      };
      question().then(finish, () => finish());
    });
  }

  #write(
    id: string,
    { owner, exp, writtenAtMs, blob }: PresenceRecord,
    mode: Mode,
  ): Promise<Verdict> {
    const lifeMs = Math.max(1, exp * 1000 - this.#clock.wallMs());
    const values = [owner, `${exp}`, `${writtenAtMs}`, blob, `${lifeMs}`, mode];
    return this.#store.command(
      'EVAL',
      PUT,
      '1',
      this.#prefix + id,
      ...values.map((v) => Buffer.from(v, 'latin1')),
    );
  }

  async #read(id: string): Promise<PresenceRecord | undefined> {
    const fields = ['owner', 'exp', 'written', 'blob'];
    const values = await this.#store.command<(Buffer | null)[]>(
      'HMGET',
      this.#prefix + id,
      ...fields,
    );
    const [owner, exp, written, blob = ''] = values.map((value) => value?.toString('latin1'));
    if (!owner || Number(exp) * 1000 <= this.#clock.wallMs()) return undefined;
    return { owner, exp: Number(exp), writtenAtMs: Number(written), blob };
  }
}

import type { Clock } from '../base/clock.js';
import { ExpiringMap } from '../base/expiring-map.js';
import type { PresenceRecord, PresenceStore, PresenceTable, Verdict } from '../presence/table.js';
import type { Bus } from './bus.js';
import type { Store } from './store.js';

/** After this a request is served from the local table, and so are all others until the store answers. */
const PATIENCE_MS = 250;
const RESTORED_AT_ONCE = 50;

/** Longer than the members take to put their records back. */
const DOUBT_MS = 30_000;

/**
 * `update` may not make a new record. `restore` and `offer` put one back, and may not undo a later
 * write. `offer` is for one taken during an outage, which gives way to one that a store had confirmed.
 */
type Mode = 'post' | 'update' | 'restore' | 'offer';

/** A record leaves the store at its exp, so any that is there is live. The second key marks a doubt. */
const PUT = `
local owner, exp, written, blob, life, mode = unpack(ARGV)
local held = redis.call('HMGET', KEYS[1], 'owner', 'exp', 'written')
if not held[1] then
  if mode == 'update' then return {ok = 'store_failed'} end
  if mode == 'offer' then redis.call('SET', KEYS[2], 1, 'PX', ${DOUBT_MS}) end
elseif held[1] ~= owner then
  if mode ~= 'restore' or redis.call('DEL', KEYS[2]) == 0 then return {ok = 'owned'} end
elseif tonumber(exp) < tonumber(held[2]) then
  return {ok = 'stale'}
elseif (mode == 'restore' or mode == 'offer') and exp == held[2] and tonumber(written) < tonumber(held[3]) then
  return {ok = 'stale'}
end
redis.call('HSET', KEYS[1], 'owner', owner, 'exp', exp, 'written', written, 'blob', blob)
redis.call('PEXPIRE', KEYS[1], life)
return {ok = 'ok'}`;

/**
 * The store decides between posters, in one script. Each member also keeps what was posted through
 * it: to serve while the store is away, and to put back when it returns.
 */
export class PoolPresence implements PresenceStore {
  isFailing = false;
  readonly #clock: Clock;
  readonly #store: Store;
  readonly #prefix: string;
  readonly #table: PresenceTable;
  readonly #sentinel: string;
  /** Ids first taken while the store could not be asked. No more than the table holds. */
  readonly #unconfirmed: ExpiringMap<true>;
  #overdue = 0;
  /** The store may lack records that the local table has. */
  #isBehind = true;
  #isRestoring = false;

  constructor(clock: Clock, { store, prefix, self }: Bus, table: PresenceTable) {
    this.#clock = clock;
    this.#store = store;
    this.#prefix = `${prefix}presence:`;
    this.#sentinel = `${prefix}member:${self}`;
    this.#table = table;
    this.#unconfirmed = new ExpiringMap(clock, () => Infinity);
  }

  async put(id: string, record: PresenceRecord): Promise<Verdict> {
    const local = this.#table.judge(id, record);
    if (local === 'stale') return local;
    const verdict = await this.#ask(() =>
      this.#write(id, record, local === 'ok' ? 'post' : 'update'),
    );
    if (verdict === undefined) return this.#putAlone(id, record);
    if (verdict !== 'ok') return verdict === 'store_failed' ? local : verdict;
    // The store has overruled a local copy under another owner.
    if (local === 'owned') this.#table.set(id, record);
    else this.#table.put(id, record);
    this.#unconfirmed.delete(id);
    return verdict;
  }

  #putAlone(id: string, record: PresenceRecord): Verdict {
    const isUnconfirmed = !this.#table.get(id) || this.#unconfirmed.get(id);
    const verdict = this.#table.put(id, record);
    if (verdict !== 'ok') return verdict;
    if (isUnconfirmed) this.#unconfirmed.set(id, true, record.exp * 1000 - this.#clock.wallMs());
    this.#isBehind = true;
    return verdict;
  }

  async get(id: string): Promise<PresenceRecord | undefined> {
    return (await this.#ask(() => this.#read(id))) ?? this.#table.get(id);
  }

  /** Call it every second or so. */
  async restore(): Promise<void> {
    if (this.#isRestoring || !this.#store.isUp) return;
    this.#isRestoring = true;
    try {
      // The sentinel is gone whenever the store has lost its keys, whether or not it restarted.
      const isIntact = await this.#store.command<number>('PEXPIRE', this.#sentinel, `${DOUBT_MS}`);
      if (isIntact && !this.#isBehind) return;
      this.#isBehind = false;
      await this.#store.command('SET', this.#sentinel, '1', 'PX', `${DOUBT_MS}`);
      const ids = this.#table.ids();
      while (ids.length > 0)
        await Promise.all(ids.splice(-RESTORED_AT_ONCE).map((id) => this.#restoreOne(id)));
      this.isFailing = false;
    } catch (error) {
      this.#isBehind = this.isFailing = true;
      throw error;
    } finally {
      this.#isRestoring = false;
    }
  }

  async #restoreOne(id: string): Promise<void> {
    const record = this.#table.get(id);
    if (!record) return;
    const verdict = await this.#write(id, record, this.#unconfirmed.get(id) ? 'offer' : 'restore');
    if (verdict === 'ok') return;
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
      '2',
      this.#prefix + id,
      `${this.#prefix}doubt:${id}`,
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

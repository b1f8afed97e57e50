import type { ShareKey } from '../../net/shares.js';
import { every, within, type Clock, type Timer } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import { ExpiringMap } from '../../util/expiring-map.js';
import { EvictionCheck } from './eviction-check.js';
import type { PresenceRecord, PresenceStore, PresenceTable, Verdict } from './table.js';
import type { Host, SharedStore } from '../service.js';

/** After this long without a reply, all requests use the local table until the store has replied. */
const TIMEOUT_MS = 250;
const RESTORE_CHECK_MS = 500;
const RESTORED_AT_ONCE = 50;
const EVICTING = 'The store evicts presence records, so it needs a higher maxmemory';

/** Longer than the daemons take to restore their records to an empty store. */
const RECOVERY_MS = 30_000;

/**
 * `post` may create or replace a record, and `update` may only replace one.
 * `restore` writes back a local record that the store once accepted. It never overwrites a later write.
 * `offer` is `restore` for a record first posted during an outage. Another owner's `restore` may replace it.
 */
type Mode = 'post' | 'update' | 'restore' | 'offer';

/** Records expire from the store at their exp. The second key marks a record as unconfirmed. */
const PUT = `
local owner, exp, written, blob, life, mode = unpack(ARGV)
local held = redis.call('HMGET', KEYS[1], 'owner', 'exp', 'written')
if not held[1] then
  if mode == 'update' then return {ok = 'store_failed'} end
  if mode == 'offer' then redis.call('SET', KEYS[2], 1, 'PX', ${RECOVERY_MS}) end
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
 * Keeps records in the shared store, where one script decides between posters. Each daemon also keeps
 * the records posted through it, to serve during an outage and to restore afterwards.
 */
export class SharedTable implements PresenceStore {
  readonly #clock: Clock;
  readonly #store: SharedStore;
  readonly #activity: Host['activity'];
  readonly #prefix: string;
  readonly #table: PresenceTable;
  readonly #sentinel: string;
  /** Ids that were first posted while the store was down. There are no more than the table holds. */
  readonly #unconfirmed: ExpiringMap<true>;
  #checks: Timer | undefined;
  readonly #evictions: EvictionCheck;
  #connections = 0;
  #overdue = 0;
  /** The store may lack records that the local table has. */
  #isBehind = true;
  #isRestoring = false;

  constructor({ clock, activity }: Host, store: SharedStore, table: PresenceTable) {
    this.#clock = clock;
    this.#store = store;
    this.#prefix = `${store.prefix}presence:`;
    this.#sentinel = `${store.prefix}member:${store.self}`;
    this.#table = table;
    this.#unconfirmed = new ExpiringMap(clock);
    this.#activity = activity;
    this.#evictions = new EvictionCheck(store, table, this.#prefix, () =>
      activity.failed('pool-presence', EVICTING),
    );
    table.onDisplace.push((id) => {
      this.#unconfirmed.delete(id);
      void this.#ask(() => store.command('DEL', this.#prefix + id));
    });
  }

  start(): void {
    this.#checks = every(this.#clock, RESTORE_CHECK_MS, () => void this.#restore());
  }

  stop(): void {
    this.#checks?.cancel();
  }

  async put(id: string, record: PresenceRecord, share: ShareKey): Promise<Verdict> {
    const local = this.#table.check(id, record, share);
    if (local === 'stale') return local;
    const mode = local === 'ok' ? 'post' : 'update';
    const verdict = await this.#ask(() => this.#write(id, record, mode));
    if (verdict === undefined) return this.#putLocally(id, record, share);
    if (verdict !== 'ok') return verdict === 'store_failed' ? local : verdict;
    // The store decides who owns an id, so replace a local copy that has another owner.
    if (local === 'owned') this.#table.set(id, record, share);
    else this.#table.put(id, record, share);
    this.#unconfirmed.delete(id);
    return verdict;
  }

  #putLocally(id: string, record: PresenceRecord, share: ShareKey): Verdict {
    const isUnconfirmed = !this.#table.get(id) || this.#unconfirmed.get(id);
    const verdict = this.#table.put(id, record, share);
    if (verdict !== 'ok') return verdict;
    if (isUnconfirmed) this.#unconfirmed.set(id, true, record.exp * 1000 - this.#clock.wallMs());
    this.#isBehind = true;
    return verdict;
  }

  async get(id: string): Promise<PresenceRecord | undefined> {
    return (await this.#ask(() => this.#read(id))) ?? this.#table.get(id);
  }

  /** Writes local records back, if the store has lost some or all of its keys, or missed a write. */
  async #restore(): Promise<void> {
    const store = this.#store;
    if (this.#isRestoring || !store.isUp) return;
    this.#isRestoring = true;
    try {
      // The sentinel is a key that only this daemon writes. If it is missing, the store has lost data.
      const isIntact = await store.command<number>('PEXPIRE', this.#sentinel, `${RECOVERY_MS}`);
      if (!isIntact || this.#isBehind || store.connections !== this.#connections)
        await this.#restoreAll();
      await Promise.all((await this.#evictions.findMissing()).map((id) => this.#restoreOne(id)));
      store.fault = this.#evictions.isEvicting ? EVICTING : '';
    } catch (error) {
      this.#isBehind = true;
      store.fault = 'The store rejects presence records';
      this.#activity.failed('pool-presence', messageOf(error));
    } finally {
      this.#isRestoring = false;
    }
  }

  async #restoreAll(): Promise<void> {
    this.#isBehind = false;
    this.#connections = this.#store.connections;
    await this.#store.command('SET', this.#sentinel, '1', 'PX', `${RECOVERY_MS}`);
    const ids = this.#table.ids();
    while (ids.length > 0)
      await Promise.all(ids.splice(-RESTORED_AT_ONCE).map((id) => this.#restoreOne(id)));
  }

  async #restoreOne(id: string): Promise<void> {
    const record = this.#table.get(id);
    if (!record) return;
    const verdict = await this.#write(id, record, this.#unconfirmed.get(id) ? 'offer' : 'restore');
    if (verdict === 'ok') return;
    const winner = await this.#read(id);
    if (winner && this.#table.get(id) === record) this.#table.set(id, winner);
  }

  /** Resolves to undefined if the store is down, slow or failing. */
  async #ask<T>(question: () => Promise<T>): Promise<T | undefined> {
    if (!this.#store.isUp || this.#overdue > 0) return undefined;
    const settled = Promise.allSettled([question()]);
    const [result] = (await within(this.#clock, TIMEOUT_MS, settled)) ?? [];
    if (!result) {
      this.#overdue++;
      void settled.then(() => this.#overdue--);
    }
    return result?.status === 'fulfilled' ? result.value : undefined;
  }

  #write(id: string, record: PresenceRecord, mode: Mode): Promise<Verdict> {
    const { owner, exp, writtenAtMs, blob } = record;
    const lifeMs = Math.max(1, exp * 1000 - this.#clock.wallMs());
    const values = [owner, `${exp}`, `${writtenAtMs}`, blob, `${lifeMs}`, mode];
    // Redis Cluster needs a script's keys in one hash slot. The braces are a hash tag that ensures it.
    const keys = [this.#prefix + id, `${this.#prefix}doubt:{${this.#prefix}${id}}`];
    const args = values.map((value) => Buffer.from(value, 'latin1'));
    return this.#store.command('EVAL', PUT, '2', ...keys, ...args);
  }

  async #read(id: string): Promise<PresenceRecord | undefined> {
    const command = ['HMGET', this.#prefix + id, 'owner', 'exp', 'written', 'blob'];
    const values = await this.#store.command<(Buffer | null)[]>(...command);
    const [owner, exp, written, blob = ''] = values.map((value) => value?.toString('latin1'));
    if (!owner || Number(exp) * 1000 <= this.#clock.wallMs()) return undefined;
    return { owner, exp: Number(exp), writtenAtMs: Number(written), blob };
  }
}

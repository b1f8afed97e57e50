// Keeps copies of the directory in agreement. Each applies the others' updates by the same rules,
// which pick the same owner for an id, and the same record of that owner, in any order of arrival.
import { shareKeyOf } from '../net/shares.js';
import { DAY_MS, type Clock } from '../util/clock.js';
import { UNSCHEDULED } from '../util/deadlines.js';
import type { NodeId } from '../wire/ids.js';
import type { Bindings, Ownership } from './bindings.js';
import { bucketOf, type Digest } from './digest.js';
import type { RecordKey } from './record-key.js';
import type { Departures } from './departures.js';
import { MAX_EXCESS_BYTES, type Lease, type LeaseData } from './lease.js';
import type { Leases, NewLease } from './leases.js';
import type { Newcomer, Room } from './room.js';
import type { DirectorySettings } from './settings.js';

/** Copies admit records independently, so together they can pass a limit. Merges may reach this multiple. */
const OVERSHOOT = 1.25;

/** A repair skips records that expire this soon: they may just have lapsed at the other copy. */
const SHORTEST_REPAIRED_MS = 3000;

export type LeaseUpdate = NewLease & { readonly type: 'lease'; readonly lifeMs: number };
export type DepartureUpdate = RecordKey & {
  readonly type: 'departure';
  readonly issuedAtMs: number;
  /** How much longer to remember it. Absent for a new departure, which gets the full time. */
  readonly lifeMs?: number;
};
/** A record that was removed to make room. Unlike a departure, it does not block a later one. */
export type DisplacementUpdate = RecordKey & {
  readonly type: 'displacement';
  readonly issuedAtMs: number;
};
/** A binding whose records have lapsed. */
export type BindingUpdate = Ownership & { readonly type: 'binding'; readonly lifeMs: number };
/** These are saved to disk and sent to other daemons, so their field names are part of both formats. */
export type DirectoryUpdate = LeaseUpdate | DepartureUpdate | DisplacementUpdate | BindingUpdate;

export interface Tables {
  readonly bindings: Bindings;
  readonly leases: Leases;
  readonly departures: Departures;
  readonly room: Room;
}

export function leaseUpdate(lease: Lease, nowMs: number): LeaseUpdate {
  const { id, world, binding, element, issuedAtMs, admittedAtMs, address, nat, dueMs } = lease;
  const { key, boundAtMs } = binding;
  const { namespace, opener } = world;
  const data = { element, issuedAtMs, admittedAtMs, address, nat };
  return { type: 'lease', namespace, opener, id, key, boundAtMs, ...data, lifeMs: dueMs - nowMs };
}

function supersedes(update: LeaseData, held: LeaseData): boolean {
  if (update.issuedAtMs !== held.issuedAtMs) return update.issuedAtMs > held.issuedAtMs;
  // The same record from elsewhere is a replay, and the address that sent it first keeps it.
  const isReplay = update.element === held.element && update.address !== held.address;
  if (update.admittedAtMs < held.admittedAtMs) return isReplay;
  if (update.admittedAtMs > held.admittedAtMs) return !isReplay;
  // Any rule will do for a tie, as long as every copy uses the same one.
  return update.element + update.address > held.element + held.address;
}

export class Replica {
  readonly #clock: Clock;
  readonly #settings: DirectorySettings;
  readonly #tables: Tables;

  constructor(clock: Clock, settings: DirectorySettings, tables: Tables) {
    this.#clock = clock;
    this.#settings = settings;
    this.#tables = tables;
  }

  get digest(): Digest {
    return this.#tables.leases.digest;
  }

  /** Merges an update that this daemon saved `ageMs` ago. */
  restore(update: DirectoryUpdate, ageMs: number): void {
    if (update.type === 'displacement') return;
    const lifeMs = (update.lifeMs ?? 0) - ageMs;
    if (update.type !== 'lease') {
      if (lifeMs > 0) this.merge({ ...update, lifeMs });
    } else if (lifeMs > 0) {
      // The limits may have been lowered since.
      this.#mergeLease({ ...update, lifeMs }, (newcomer) => !this.#tables.room.make(newcomer));
    } else if (lifeMs + DAY_MS > 0) {
      const { id, key, boundAtMs } = update;
      this.merge({ type: 'binding', id, key, boundAtMs, lifeMs: lifeMs + DAY_MS });
    }
  }

  merge(update: DirectoryUpdate): void {
    switch (update.type) {
      case 'lease':
        this.#mergeLease(update, (newcomer) => this.#makeRoomToMerge(newcomer));
        break;
      case 'departure':
        if (!this.#tables.departures.overrides(update, update.issuedAtMs))
          this.depart(update, update.issuedAtMs, update.lifeMs);
        break;
      case 'displacement':
        this.#mergeDisplacement(update);
        break;
      case 'binding':
        if (this.#settleOwner(update)) this.#tables.bindings.remember(update, update.lifeMs);
    }
  }

  depart(recordKey: RecordKey, issuedAtMs: number, lifeMs?: number): void {
    const { bindings, leases, departures } = this.#tables;
    departures.add(recordKey, issuedAtMs, lifeMs);
    if (!bindings.allows(recordKey.id, recordKey.key)) return;
    const held = leases.find(recordKey.namespace, recordKey.id, this.#clock.monotonicMs());
    if (!held) bindings.release(recordKey.id);
    else if (held.issuedAtMs <= issuedAtMs) leases.remove(held, true);
  }

  /** Yields the updates that a copy needs after missing the last `missedMs`. */
  updates(missedMs: number): Iterable<DirectoryUpdate | undefined> {
    return this.#select((_id, ageMs) => ageMs <= missedMs, -Infinity);
  }

  /** Yields all that is known of the ids in these buckets of the digest. */
  updatesIn(buckets: ReadonlySet<number>): Iterable<DirectoryUpdate | undefined> {
    return this.#select((id) => buckets.has(bucketOf(id)), SHORTEST_REPAIRED_MS);
  }

  /** Yields undefined for each entry that it skips, so that the reader can pause in a long search. */
  *#select(
    isWanted: (id: NodeId, ageMs: number) => boolean,
    shortestLeaseMs: number,
  ): Iterable<DirectoryUpdate | undefined> {
    const { bindings, leases, departures } = this.#tables;
    const clock = this.#clock;
    const [startMs, startWallMs] = [clock.monotonicMs(), clock.wallMs()];
    for (const { addedMs, dueMs, ...departure } of departures.all()) {
      yield isWanted(departure.id, startMs - addedMs)
        ? { type: 'departure', ...departure, lifeMs: dueMs - clock.monotonicMs() }
        : undefined;
    }
    for (const lease of leases.all()) {
      const isLive = lease.heapIndex !== UNSCHEDULED && lease.dueMs - startMs > shortestLeaseMs;
      yield isLive && isWanted(lease.id, startWallMs - lease.admittedAtMs)
        ? leaseUpdate(lease, clock.monotonicMs())
        : undefined;
    }
    for (const { id, key, boundAtMs, dueMs, heapIndex } of bindings.lapsed()) {
      yield heapIndex !== UNSCHEDULED && isWanted(id, startWallMs - boundAtMs)
        ? { type: 'binding', id, key, boundAtMs, lifeMs: dueMs - clock.monotonicMs() }
        : undefined;
    }
  }

  #mergeLease(update: LeaseUpdate, makeRoom: (newcomer: Newcomer) => boolean): void {
    const { leases, departures } = this.#tables;
    if (departures.overrides(update, update.issuedAtMs) || !this.#settleOwner(update)) return;
    const nowMs = this.#clock.monotonicMs();
    const held = leases.find(update.namespace, update.id, nowMs);
    if (held && !supersedes(update, held)) return;
    const { namespace, element, address } = update;
    const newcomer = { namespace, element, share: shareKeyOf(address), held, nowMs };
    if (makeRoom(newcomer)) leases.put(update, nowMs + update.lifeMs);
  }

  #makeRoomToMerge(newcomer: Newcomer): boolean {
    const { room } = this.#tables;
    return (
      room.makeForBytes(newcomer, OVERSHOOT * MAX_EXCESS_BYTES) &&
      room.makeForRecord(newcomer, Math.ceil(OVERSHOOT * this.#settings.max_records))
    );
  }

  #mergeDisplacement({ namespace, id, key, issuedAtMs }: DisplacementUpdate): void {
    const { leases } = this.#tables;
    const held = leases.find(namespace, id, this.#clock.monotonicMs());
    if (held?.binding.key === key && held.issuedAtMs <= issuedAtMs) leases.remove(held);
  }

  /** Of two keys under one id, the one bound first keeps it. Returns true if that is the given key. */
  #settleOwner({ id, key, boundAtMs }: Ownership): boolean {
    const { bindings, leases } = this.#tables;
    const rival = bindings.get(id);
    if (!rival) return true;
    if (rival.key === key) {
      rival.boundAtMs = Math.min(rival.boundAtMs, boundAtMs);
      return true;
    }
    const rivalWins = rival.boundAtMs === boundAtMs ? rival.key < key : rival.boundAtMs < boundAtMs;
    if (rivalWins) return false;
    leases.removeEverywhere(id);
    bindings.release(id);
    return true;
  }
}

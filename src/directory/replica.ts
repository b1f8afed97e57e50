// Keeps copies of the directory in agreement. Each applies the others' updates by the same rules,
// which pick the same owner for an id, and the same record of that owner, in any order of arrival.
// A record whose key is losing a conflict when it arrives is dropped, until its next refresh.
import { shareKeyOf } from '../net/shares.js';
import type { Clock } from '../util/clock.js';
import { UNSCHEDULED } from '../util/deadlines.js';
import type { Bindings, Ownership } from './bindings.js';
import type { RecordKey } from './record-key.js';
import type { Departures } from './departures.js';
import { MAX_EXCESS_BYTES, type Lease, type LeaseData } from './lease.js';
import type { Leases, NewLease } from './leases.js';
import type { Room } from './room.js';
import type { DirectorySettings } from './settings.js';

/** Each copy admits on its own, so together they can pass a limit. Merging stops at this multiple. */
const OVERSHOOT = 1.25;

export type LeaseUpdate = NewLease & { readonly type: 'lease'; readonly lifeMs: number };
export type DepartureUpdate = RecordKey & {
  readonly type: 'departure';
  readonly issuedAtMs: number;
};
/** A record that was removed to make room. Unlike a departure, it does not block a later one. */
export type DisplacementUpdate = RecordKey & {
  readonly type: 'displacement';
  readonly issuedAtMs: number;
};
/** A binding whose records have lapsed. */
export type BindingUpdate = Ownership & { readonly type: 'binding'; readonly lifeMs: number };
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

  merge(update: DirectoryUpdate): void {
    switch (update.type) {
      case 'lease':
        this.#mergeLease(update);
        break;
      case 'departure':
        if (!this.#tables.departures.overrides(update, update.issuedAtMs))
          this.depart(update, update.issuedAtMs);
        break;
      case 'displacement':
        this.#mergeDisplacement(update);
        break;
      case 'binding':
        if (this.#settleOwner(update)) this.#tables.bindings.remember(update, update.lifeMs);
    }
  }

  depart(recordKey: RecordKey, issuedAtMs: number): void {
    const { bindings, leases, departures } = this.#tables;
    departures.add(recordKey, issuedAtMs);
    if (!bindings.allows(recordKey.id, recordKey.key)) return;
    const held = leases.find(recordKey.namespace, recordKey.id, this.#clock.monotonicMs());
    if (!held) bindings.release(recordKey.id);
    else if (held.issuedAtMs <= issuedAtMs) leases.remove(held, true);
  }

  /**
   * Yields the updates that a copy needs after missing the last `missedMs`. It yields undefined for
   * each entry that it skips, so that the reader can pause during a long search.
   */
  *updates(missedMs: number): Iterable<DirectoryUpdate | undefined> {
    const { bindings, leases, departures } = this.#tables;
    const clock = this.#clock;
    const sinceWallMs = clock.wallMs() - missedMs;
    for (const departure of departures.since(clock.monotonicMs() - missedMs)) {
      yield departure && { type: 'departure', ...departure };
    }
    for (const lease of leases.all()) {
      const isRecent = lease.heapIndex !== UNSCHEDULED && lease.admittedAtMs >= sinceWallMs;
      yield isRecent ? leaseUpdate(lease, clock.monotonicMs()) : undefined;
    }
    for (const { id, key, boundAtMs, dueMs, heapIndex } of bindings.lapsed()) {
      const isRecent = heapIndex !== UNSCHEDULED && boundAtMs >= sinceWallMs;
      yield isRecent
        ? { type: 'binding', id, key, boundAtMs, lifeMs: dueMs - clock.monotonicMs() }
        : undefined;
    }
  }

  #mergeLease(update: LeaseUpdate): void {
    const { leases, departures, room } = this.#tables;
    if (departures.overrides(update, update.issuedAtMs) || !this.#settleOwner(update)) return;
    const nowMs = this.#clock.monotonicMs();
    const held = leases.find(update.namespace, update.id, nowMs);
    if (held && !supersedes(update, held)) return;
    const { namespace, element, address } = update;
    const newcomer = { namespace, element, share: shareKeyOf(address), held, nowMs };
    const fits =
      room.makeForBytes(newcomer, OVERSHOOT * MAX_EXCESS_BYTES) &&
      room.makeForRecord(newcomer, Math.ceil(OVERSHOOT * this.#settings.max_records));
    if (fits) leases.put(update, nowMs + update.lifeMs);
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

// How copies of the directory come to agree. Each applies the others' facts by the same rules, which
// pick the same owner for an id, and the same record of an owner, in any order of arrival. A record
// that arrives while its key is still losing a contest is dropped, and made good by the next refresh.
import type { Clock } from '../base/clock.js';
import { UNSCHEDULED } from '../base/deadlines.js';
import type { NodeId } from '../wire/ids.js';
import type { Bindings } from './bindings.js';
import type { Claim } from './claim.js';
import type { Departures } from './departures.js';
import type { Lease, Leases, Listing } from './leases.js';
import { MAX_EXCESS_BYTES, type DirectoryLimits } from './limits.js';

/** Members admit on their own, so together they can overshoot a limit. This is how far a copy follows. */
const OVERSHOOT = 1.25;

interface Ownership {
  readonly id: NodeId;
  readonly key: string;
  readonly boundAtMs: number;
}

export type LeaseFact = Claim &
  Listing &
  Ownership & { readonly type: 'lease'; readonly lifeMs: number };
export type DepartureFact = Claim & { readonly type: 'departure'; readonly issuedAtMs: number };
/** A binding whose records have lapsed. */
export type BindingFact = Ownership & { readonly type: 'binding'; readonly lifeMs: number };
export type DirectoryFact = LeaseFact | DepartureFact | BindingFact;

export interface Tables {
  readonly bindings: Bindings;
  readonly leases: Leases;
  readonly departures: Departures;
}

export function leaseFact(lease: Lease, nowMs: number): LeaseFact {
  const { id, world, binding, element, issuedAtMs, admittedAtMs, address, nat, dueMs } = lease;
  const { key, boundAtMs } = binding;
  const listing = { element, issuedAtMs, admittedAtMs, address, nat };
  return {
    type: 'lease',
    namespace: world.namespace,
    id,
    key,
    boundAtMs,
    ...listing,
    lifeMs: dueMs - nowMs,
  };
}

function supersedes(fact: Listing, held: Listing): boolean {
  if (fact.issuedAtMs !== held.issuedAtMs) return fact.issuedAtMs > held.issuedAtMs;
  // The same record from elsewhere is a replay, and the address that sent it first keeps it.
  const isReplay = fact.element === held.element && fact.address !== held.address;
  if (fact.admittedAtMs !== held.admittedAtMs)
    return isReplay === fact.admittedAtMs < held.admittedAtMs;
  return fact.element + fact.address > held.element + held.address;
}

export class Replica {
  readonly #clock: Clock;
  readonly #limits: DirectoryLimits;
  readonly #tables: Tables;

  constructor(clock: Clock, limits: DirectoryLimits, tables: Tables) {
    this.#clock = clock;
    this.#limits = limits;
    this.#tables = tables;
  }

  merge(fact: DirectoryFact): void {
    switch (fact.type) {
      case 'lease':
        this.#mergeLease(fact);
        break;
      case 'departure':
        if (!this.#tables.departures.overrides(fact, fact.issuedAtMs))
          this.depart(fact, fact.issuedAtMs);
        break;
      case 'binding':
        if (this.#settleOwner(fact)) this.#tables.bindings.remember(fact, fact.lifeMs);
    }
  }

  depart(claim: Claim, issuedAtMs: number): void {
    const { bindings, leases, departures } = this.#tables;
    departures.add(claim, issuedAtMs);
    if (!bindings.allows(claim.id, claim.key)) return;
    const held = leases.find(claim.namespace, claim.id, this.#clock.monotonicMs());
    if (!held) bindings.release(claim.id);
    else if (held.issuedAtMs <= issuedAtMs) leases.remove(held, true);
  }

  /**
   * What a copy needs that has missed the last `missedMs`. It can be read slowly, and gives an
   * undefined for each entry passed over, so that the reader can pause during a long search.
   */
  *facts(missedMs: number): Iterable<DirectoryFact | undefined> {
    const { bindings, leases, departures } = this.#tables;
    const clock = this.#clock;
    const sinceWallMs = clock.wallMs() - missedMs;
    for (const departure of departures.since(clock.monotonicMs() - missedMs)) {
      yield departure && { type: 'departure', ...departure };
    }
    for (const lease of leases.all()) {
      const isNews = lease.slot !== UNSCHEDULED && lease.admittedAtMs >= sinceWallMs;
      yield isNews ? leaseFact(lease, clock.monotonicMs()) : undefined;
    }
    for (const { id, key, boundAtMs, dueMs, slot } of bindings.lapsed()) {
      const isNews = slot !== UNSCHEDULED && boundAtMs >= sinceWallMs;
      yield isNews
        ? { type: 'binding', id, key, boundAtMs, lifeMs: dueMs - clock.monotonicMs() }
        : undefined;
    }
  }

  #mergeLease(fact: LeaseFact): void {
    const { leases, departures } = this.#tables;
    if (departures.overrides(fact, fact.issuedAtMs) || !this.#settleOwner(fact)) return;
    const nowMs = this.#clock.monotonicMs();
    const held = leases.find(fact.namespace, fact.id, nowMs);
    const isFull =
      (!held && leases.size >= Math.ceil(OVERSHOOT * this.#limits.max_records)) ||
      (leases.excessBytes > OVERSHOOT * MAX_EXCESS_BYTES &&
        fact.element.length > (held?.element.length ?? 0));
    if (!isFull && (!held || supersedes(fact, held)))
      leases.put(fact, fact, nowMs + fact.lifeMs, fact.boundAtMs);
  }

  /** Of two keys under one id, the one bound first keeps it. Tells whether that is the claimant. */
  #settleOwner({ id, key, boundAtMs }: Ownership): boolean {
    const { bindings, leases } = this.#tables;
    const rival = bindings.get(id);
    if (!rival) return true;
    if (rival.key === key) {
      rival.boundAtMs = Math.min(rival.boundAtMs, boundAtMs);
      return true;
    }
    if (rival.boundAtMs < boundAtMs || (rival.boundAtMs === boundAtMs && rival.key < key))
      return false;
    leases.removeEverywhere(id);
    bindings.release(id);
    return true;
  }
}

import type { Address } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import { Deadlines, UNSCHEDULED, type Scheduled } from '../base/deadlines.js';
import type { Namespace, NodeId } from '../wire/ids.js';
import type { Binding, Bindings } from './bindings.js';
import type { Claim } from './claim.js';
import { excessOf } from './limits.js';
import type { Nat } from './nat.js';
import { Roster } from './roster.js';

export interface World {
  readonly namespace: Namespace;
  readonly roster: Roster<Lease>;
}

/** What a registration leaves behind. */
export interface Listing {
  /**
   * The signed record as it stands in a page, one character per byte. A string costs a third of
   * what a small Buffer does, and cannot pin the buffer that it was read into.
   */
  element: string;
  issuedAtMs: number;
  /** Wall time, at the daemon that admitted it. */
  admittedAtMs: number;
  address: Address;
  nat: Nat;
}

export interface Lease extends Listing, Scheduled {
  readonly id: NodeId;
  readonly world: World;
  readonly binding: Binding;
}

/** Lapsed leases that a request clears before it is served; the timer clears the rest. */
const SWEEP_PER_REQUEST = 16;

/**
 * The records, by namespace and by expiry. After a mass expiry, lapsed ones are cleared over many
 * turns of the event loop; every answer given meanwhile is as if they were gone.
 */
export class Leases {
  readonly #bindings: Bindings;
  readonly #changed: (namespace: Namespace) => void;
  readonly #worlds = new Map<Namespace, World>();
  readonly #deadlines: Deadlines<Lease>;
  #excessBytes = 0;

  constructor(clock: Clock, bindings: Bindings, changed: (namespace: Namespace) => void) {
    this.#changed = changed;
    this.#bindings = bindings;
    this.#deadlines = new Deadlines(clock, (lease) => this.remove(lease));
  }

  get size(): number {
    return this.#deadlines.size;
  }

  get excessBytes(): number {
    return this.#excessBytes;
  }

  get namespaces(): number {
    return this.#worlds.size;
  }

  find(namespace: Namespace, id: NodeId, nowMs: number): Lease | undefined {
    const lease = this.#worlds.get(namespace)?.roster.get(id);
    if (!lease || lease.dueMs > nowMs) return lease;
    this.remove(lease);
    return undefined;
  }

  put({ namespace, id, key }: Claim, given: Listing, dueMs: number, boundAtMs: number): Lease {
    const { element, issuedAtMs, admittedAtMs, address, nat } = given;
    let world = this.#worlds.get(namespace);
    if (!world) this.#worlds.set(namespace, (world = { namespace, roster: new Roster() }));
    let lease = world.roster.get(id);
    this.#excessBytes += excessOf(given.element) - excessOf(lease?.element);
    if (lease) {
      Object.assign(lease, { element, issuedAtMs, admittedAtMs, address, nat });
    } else {
      const binding = this.#bindings.hold(id, key, boundAtMs);
      const slot = UNSCHEDULED;
      lease = {
        id: binding.id,
        world,
        binding,
        element,
        issuedAtMs,
        admittedAtMs,
        address,
        nat,
        dueMs,
        slot,
      };
      world.roster.add(lease);
    }
    this.#deadlines.set(lease, dueMs);
    this.#changed(namespace);
    return lease;
  }

  /** A copy, in no particular order. */
  all(): Lease[] {
    return this.#deadlines.all();
  }

  /** Searches every namespace. Only a conflict between members of a pool needs it. */
  removeEverywhere(id: NodeId): void {
    for (const { roster } of this.#worlds.values()) {
      const lease = roster.get(id);
      if (lease) this.remove(lease, true);
    }
  }

  remove(lease: Lease, departed = false): void {
    const { namespace, roster } = lease.world;
    this.#deadlines.delete(lease);
    roster.delete(lease);
    this.#excessBytes -= excessOf(lease.element);
    if (roster.size === 0) this.#worlds.delete(namespace);
    this.#bindings.drop(lease.binding, departed);
    this.#changed(namespace);
  }

  /** Clears a few lapsed leases, and tells whether any are left. */
  sweep(nowMs: number): boolean {
    return this.#deadlines.expireDue(nowMs, SWEEP_PER_REQUEST);
  }

  /** Whether `isFull` still holds once as many lapsed leases as it takes are cleared. */
  staysFull(nowMs: number, isFull: () => boolean): boolean {
    while (isFull()) if (!this.sweep(nowMs)) return isFull();
    return false;
  }

  /** The live leases of a namespace, in order of id. */
  live(namespace: Namespace, nowMs: number): Pick<Roster<Lease>, 'size' | 'slice'> {
    const behind = this.sweep(nowMs);
    const roster = this.#worlds.get(namespace)?.roster;
    if (roster && !behind) return roster;
    const leases = roster?.filter((lease) => lease.dueMs > nowMs) ?? [];
    return { size: leases.length, slice: (offset, count) => leases.slice(offset, offset + count) };
  }

  has(namespace: Namespace): boolean {
    return this.#worlds.has(namespace);
  }
}

import { shareKeyOf, type ShareKey } from '../net/shares.js';
import type { Clock } from '../util/clock.js';
import { Deadlines, UNSCHEDULED } from '../util/deadlines.js';
import type { Namespace, NodeId } from '../wire/ids.js';
import type { Bindings } from './bindings.js';
import { Digest } from './digest.js';
import { excessBytesOf, type Lease, type LeaseData, type World } from './lease.js';
import { PageOrder } from './page-order.js';
import type { RecordKey } from './record-key.js';
import { RecordShares } from './record-shares.js';

/** How many lapsed leases a request clears before it is served. The timer clears the rest. */
const SWEEP_PER_REQUEST = 16;

export interface NewLease extends RecordKey, LeaseData {
  readonly boundAtMs: number;
  /** Who opened the world, if another copy of the directory knows that. */
  readonly opener?: ShareKey;
}

/**
 * The records, by namespace and by expiry. After a mass expiry, lapsed ones are cleared over many
 * event loop iterations, and look-ups clear those that they meet.
 */
export class Leases {
  readonly shares = new RecordShares();
  readonly digest = new Digest();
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
    const lease = this.#worlds.get(namespace)?.byId.get(id);
    if (!lease || lease.dueMs > nowMs) return lease;
    this.remove(lease);
    return undefined;
  }

  /** Returns a world with only its live leases in it, or undefined if it has none. */
  world(namespace: Namespace, nowMs: number): World | undefined {
    if (this.sweep(nowMs)) {
      for (const lease of this.#worlds.get(namespace)?.byId.values() ?? []) {
        if (lease.dueMs <= nowMs) this.remove(lease);
      }
    }
    return this.#worlds.get(namespace);
  }

  worlds(): Iterable<World> {
    return this.#worlds.values();
  }

  put(given: NewLease, dueMs: number): Lease {
    const { namespace, element, issuedAtMs, admittedAtMs, address, nat } = given;
    const world =
      this.#worlds.get(namespace) ?? this.#open(namespace, given.opener ?? shareKeyOf(address));
    let lease = world.byId.get(given.id);
    const isSameInShares = lease?.address === address && lease.element.length === element.length;
    if (lease) {
      if (!isSameInShares) this.#unindex(lease);
      this.digest.toggle(lease);
      Object.assign(lease, { element, issuedAtMs, admittedAtMs, address, nat });
    } else {
      const binding = this.#bindings.hold(given.id, given.key, given.boundAtMs);
      // List every field: V8 stores a literal's fields inside the object, but spread ones outside it.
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
        heapIndex: UNSCHEDULED,
        shareIndex: 0,
      };
      world.byId.set(lease.id, lease);
    }
    if (!isSameInShares) this.#index(lease);
    this.digest.toggle(lease);
    this.#deadlines.set(lease, dueMs);
    this.#changed(namespace);
    return lease;
  }

  /**
   * Yields every lease, world by world in page order, which is the cheapest for another copy to insert.
   * If the caller pauses between items, it may get a lease that has since been removed.
   */
  *all(): Iterable<Lease> {
    for (const { order, byId } of this.#worlds.values()) yield* order.slice(0, byId.size);
  }

  /** Searches every namespace. Only a conflict between copies of the directory needs this. */
  removeEverywhere(id: NodeId): void {
    for (const { byId } of this.#worlds.values()) {
      const lease = byId.get(id);
      if (lease) this.remove(lease, true);
    }
  }

  remove(lease: Lease, departed = false): void {
    const { world } = lease;
    this.#deadlines.delete(lease);
    this.digest.toggle(lease);
    this.#unindex(lease);
    world.byId.delete(lease.id);
    if (world.byId.size === 0) {
      this.#worlds.delete(world.namespace);
      this.shares.deleteWorld(world);
    }
    this.#bindings.drop(lease.binding, departed);
    this.#changed(world.namespace);
  }

  /** Clears a few lapsed leases. Returns true if some are left. */
  sweep(nowMs: number): boolean {
    return this.#deadlines.expireDue(nowMs, SWEEP_PER_REQUEST);
  }

  /** Clears lapsed leases until `isFull` is false. Returns true if it is still full when none is left. */
  staysFull(nowMs: number, isFull: () => boolean): boolean {
    while (isFull()) {
      if (!this.sweep(nowMs)) return isFull();
    }
    return false;
  }

  #open(namespace: Namespace, opener: ShareKey): World {
    const world = {
      namespace,
      opener,
      byId: new Map<NodeId, Lease>(),
      order: new PageOrder<Lease>(),
      lightRecords: 0,
    };
    this.#worlds.set(namespace, world);
    this.shares.addWorld(world);
    return world;
  }

  #index(lease: Lease): void {
    lease.world.order.add(shareKeyOf(lease.address), lease);
    this.shares.add(lease);
    this.#excessBytes += excessBytesOf(lease.element);
  }

  #unindex(lease: Lease): void {
    lease.world.order.delete(shareKeyOf(lease.address), lease);
    this.shares.delete(lease);
    this.#excessBytes -= excessBytesOf(lease.element);
  }
}

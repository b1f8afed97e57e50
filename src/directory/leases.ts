import type { Address } from '../net/address.js';
import type { Clock } from '../util/clock.js';
import { Deadlines, UNSCHEDULED, type Scheduled } from '../util/deadlines.js';
import type { Namespace, NodeId } from '../wire/ids.js';
import type { Binding, Bindings } from './bindings.js';
import type { RecordKey } from './record-key.js';
import type { Nat } from './nat.js';
import { SortedList } from '../util/sorted-list.js';

export interface World {
  readonly namespace: Namespace;
  readonly leases: SortedList<Lease>;
}

/** What is stored of a registration. */
export interface LeaseData {
  /**
   * The signed record, encoded for a page, one character per byte. A string costs a third of
   * what a small Buffer does, and cannot pin the buffer that it was read into.
   */
  element: string;
  issuedAtMs: number;
  /** Wall time, at the daemon that admitted it. */
  admittedAtMs: number;
  address: Address;
  nat: Nat;
}

export interface Lease extends LeaseData, Scheduled {
  readonly id: NodeId;
  readonly world: World;
  readonly binding: Binding;
}

/** Every record may take this many bytes in a page. A Java peer's takes about 330. */
const RECORD_ALLOWANCE_BYTES = 448;
/** What all records together may take beyond their allowances. Without it they could take 800 MiB. */
export const MAX_EXCESS_BYTES = 32 * 1024 * 1024;

export const excessBytesOf = (element = ''): number =>
  Math.max(0, element.length - RECORD_ALLOWANCE_BYTES);

/** How many lapsed leases a request clears before it is served. The timer clears the rest. */
const SWEEP_PER_REQUEST = 16;

/**
 * The records, by namespace and by expiry. After a mass expiry, lapsed ones are cleared over many
 * event loop iterations, and look-ups skip them meanwhile.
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
    const lease = this.#worlds.get(namespace)?.leases.get(id);
    if (!lease || lease.dueMs > nowMs) return lease;
    this.remove(lease);
    return undefined;
  }

  put(owner: RecordKey, given: LeaseData, dueMs: number, boundAtMs: number): Lease {
    const { namespace, id, key } = owner;
    const { element, issuedAtMs, admittedAtMs, address, nat } = given;
    let world = this.#worlds.get(namespace);
    if (!world) this.#worlds.set(namespace, (world = { namespace, leases: new SortedList() }));
    let lease = world.leases.get(id);
    this.#excessBytes += excessBytesOf(given.element) - excessBytesOf(lease?.element);
    if (lease) {
      Object.assign(lease, { element, issuedAtMs, admittedAtMs, address, nat });
    } else {
      const binding = this.#bindings.hold(id, key, boundAtMs);
      const heapIndex = UNSCHEDULED;
      // Spelled out: V8 stores the fields of a literal inside the object, and spread ones outside.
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
        heapIndex,
      };
      world.leases.add(lease);
    }
    this.#deadlines.set(lease, dueMs);
    this.#changed(namespace);
    return lease;
  }

  /** Returns a copy of the leases, in no particular order. */
  all(): Lease[] {
    return this.#deadlines.all();
  }

  /** Searches every namespace. Only a conflict between copies of the directory needs this. */
  removeEverywhere(id: NodeId): void {
    for (const { leases } of this.#worlds.values()) {
      const lease = leases.get(id);
      if (lease) this.remove(lease, true);
    }
  }

  remove(lease: Lease, departed = false): void {
    const { namespace, leases } = lease.world;
    this.#deadlines.delete(lease);
    leases.delete(lease);
    this.#excessBytes -= excessBytesOf(lease.element);
    if (leases.size === 0) this.#worlds.delete(namespace);
    this.#bindings.drop(lease.binding, departed);
    this.#changed(namespace);
  }

  /** Clears a few lapsed leases. Returns true if some are left. */
  sweep(nowMs: number): boolean {
    return this.#deadlines.expireDue(nowMs, SWEEP_PER_REQUEST);
  }

  /** Clears lapsed leases until `isFull` is false. Returns true if it stays full without them. */
  staysFull(nowMs: number, isFull: () => boolean): boolean {
    while (isFull()) {
      if (!this.sweep(nowMs)) return isFull();
    }
    return false;
  }

  /** The live leases of a namespace, in order of id. */
  live(namespace: Namespace, nowMs: number): Pick<SortedList<Lease>, 'size' | 'slice'> {
    const hasLapsed = this.sweep(nowMs);
    const listed = this.#worlds.get(namespace)?.leases;
    if (listed && !hasLapsed) return listed;
    const leases = listed?.filter((lease) => lease.dueMs > nowMs) ?? [];
    return { size: leases.length, slice: (offset, count) => leases.slice(offset, offset + count) };
  }

  has(namespace: Namespace): boolean {
    return this.#worlds.has(namespace);
  }
}

import { DAY_MS, type Clock } from '../util/clock.js';
import { Deadlines, UNSCHEDULED, type Scheduled } from '../util/deadlines.js';
import type { NodeId } from '../wire/ids.js';
import type { DirectorySettings } from './settings.js';

export interface Ownership {
  readonly id: NodeId;
  /** The raw public key, one character per byte. */
  readonly key: string;
  /** Wall time. If two copies of the directory disagree, the earlier binding wins. */
  boundAtMs: number;
}

export interface Binding extends Ownership, Scheduled {
  /** How many namespaces hold a record of this id. */
  leases: number;
}

/** Which key owns each node id: trust on first use, across namespaces. */
export class Bindings {
  readonly #clock: Clock;
  readonly #settings: DirectorySettings;
  readonly #byId = new Map<NodeId, Binding>();
  readonly #lapsed: Deadlines<Binding>;

  constructor(clock: Clock, settings: DirectorySettings) {
    this.#clock = clock;
    this.#settings = settings;
    this.#lapsed = new Deadlines(clock, (binding) => this.#byId.delete(binding.id));
  }

  get size(): number {
    return this.#byId.size;
  }

  get(id: NodeId): Binding | undefined {
    return this.#byId.get(id);
  }

  lapsed(): Binding[] {
    return this.#lapsed.all();
  }

  allows(id: NodeId, key: string): boolean {
    return (this.#byId.get(id)?.key ?? key) === key;
  }

  /** Counts one more record under this id. `allows` must be true for the key. */
  hold(id: NodeId, key: string, boundAtMs: number): Binding {
    let binding = this.#byId.get(id);
    if (!binding) {
      binding = { id, key, boundAtMs, leases: 0, dueMs: 0, heapIndex: UNSCHEDULED };
      this.#byId.set(id, binding);
    }
    this.#lapsed.delete(binding);
    binding.leases++;
    return binding;
  }

  /** Counts one record fewer. After the last, the binding is kept for a day, unless the peer `departed`. */
  drop(binding: Binding, departed: boolean): void {
    if (--binding.leases > 0) return;
    if (departed) this.release(binding.id);
    else this.#keep(binding, DAY_MS);
  }

  /** Adds a binding with no records, from another copy of the directory, unless the id is bound here. */
  remember({ id, key, boundAtMs }: Ownership, lifeMs: number): void {
    if (this.#byId.has(id)) return;
    const binding = this.hold(id, key, boundAtMs);
    binding.leases = 0;
    this.#keep(binding, lifeMs);
  }

  #keep(binding: Binding, lifeMs: number): void {
    if (this.#lapsed.size >= this.#settings.max_records) this.#lapsed.expireDue(Infinity, 1);
    this.#lapsed.set(binding, this.#clock.monotonicMs() + lifeMs);
  }

  /** Frees the id, unless it still has a record somewhere. */
  release(id: NodeId): void {
    const binding = this.#byId.get(id);
    if (binding?.leases !== 0) return;
    this.#lapsed.delete(binding);
    this.#byId.delete(id);
  }
}

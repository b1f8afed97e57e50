import type { Share, ShareKey } from '../net/shares.js';
import type { SortedList } from '../util/sorted-list.js';
import type { Namespace } from '../wire/ids.js';
import type { Refusal } from '../wire/reasons.js';
import { MAX_EXCESS_BYTES, excessBytesOf, type Lease } from './lease.js';
import type { Leases } from './leases.js';
import type { DirectorySettings } from './settings.js';

export const DIRECTORY_TABLES = [
  'world_records',
  'namespaces',
  'records',
  'large_records',
] as const;
export type DirectoryTable = (typeof DIRECTORY_TABLES)[number];

export interface Newcomer {
  readonly namespace: Namespace;
  readonly share: ShareKey;
  readonly element: string;
  /** The live lease that the record would replace. */
  readonly held: Lease | undefined;
  readonly nowMs: number;
}

type Displace = (table: DirectoryTable, leases: readonly Lease[]) => void;

/**
 * Returns an address's record with the highest id in a world. It is the address's last in page order,
 * so it is the cheapest to remove: the address's other records stay in their rounds.
 */
const lastInPages = (share: Share<SortedList<Lease>> | undefined): Lease[] | undefined =>
  share?.items.slice(share.amount - 1, 1);

/** Makes room in a full table for a record, at the cost of the address that holds the most. */
export class Room {
  readonly #leases: Leases;
  readonly #settings: DirectorySettings;
  readonly #displace: Displace;

  constructor(leases: Leases, settings: DirectorySettings, displace: Displace) {
    this.#leases = leases;
    this.#settings = settings;
    this.#displace = displace;
  }

  /** Returns the reason for refusing the record, if no room can be made. */
  make(newcomer: Newcomer): Refusal | undefined {
    if (!this.makeForBytes(newcomer, MAX_EXCESS_BYTES)) return 'record-limit';
    if (newcomer.held) return undefined;
    const leases = this.#leases;
    const { share, namespace, nowMs } = newcomer;
    const { max_records_per_namespace, max_namespaces, max_records } = this.#settings;
    const world = leases.world(namespace, nowMs);

    // These two displacements also lower the total count, so `max_records` needs no check after them.
    if (world && world.byId.size >= max_records_per_namespace) {
      const largest = world.order.shares.toDisplace(share);
      return this.#take('world_records', lastInPages(largest)) ? undefined : 'namespace-full';
    }
    if (!world && leases.staysFull(nowMs, () => leases.namespaces >= max_namespaces)) {
      const [victim] = leases.shares.namespaces.toDisplace(share)?.items ?? [];
      return this.#take('namespaces', victim && [...victim.byId.values()])
        ? undefined
        : 'namespace-limit';
    }
    return this.makeForRecord(newcomer, max_records) ? undefined : 'record-limit';
  }

  makeForRecord({ share, held, nowMs }: Newcomer, limit: number): boolean {
    const leases = this.#leases;
    if (held || !leases.staysFull(nowMs, () => leases.size >= limit)) return true;
    const largest = leases.shares.records.toDisplace(share);
    const inOneWorld = largest?.items.at(-1)?.world.order.shares.get(largest.key);
    return this.#take('records', lastInPages(inOneWorld));
  }

  /** A record that is no larger than the one that it replaces always fits. */
  makeForBytes({ share, element, held, nowMs }: Newcomer, limitBytes: number): boolean {
    const leases = this.#leases;
    const growthBytes = excessBytesOf(element) - excessBytesOf(held?.element);
    const targetBytes = Math.max(limitBytes, leases.excessBytes) - growthBytes;
    while (growthBytes > 0 && leases.staysFull(nowMs, () => leases.excessBytes > targetBytes)) {
      const [victim] = leases.shares.largeRecords.toDisplace(share)?.items ?? [];
      if (!victim || victim === held) return false;
      this.#displace('large_records', [victim]);
    }
    return true;
  }

  #take(table: DirectoryTable, victims: readonly Lease[] | undefined): boolean {
    if (victims) this.#displace(table, victims);
    return victims !== undefined;
  }
}

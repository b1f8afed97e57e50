import { EventEmitter } from 'node:events';
import { addressOf, type Address } from '../net/address.js';
import { shareKeyOf } from '../net/shares.js';
import type { Clock } from '../util/clock.js';
import { UNSCHEDULED } from '../util/deadlines.js';
import { countInSlices } from '../util/slices.js';
import type { NatPair, Refusal } from '../wire/reasons.js';
import { isAllowed, type Namespace, type NodeId } from '../wire/ids.js';
import { mayHaveKey } from '../wire/key-id.js';
import type { Pair } from '../wire/message-types.js';
import { encodePage, pageElement } from '../wire/pages.js';
import { decodePeerRecord, type PeerRecord, type Signed } from '../wire/records.js';
import { WireError, tryDecode } from '../wire/rules.js';
import { rawKey, verifies } from '../wire/signature.js';
import { AllowedKeys } from './allowed-keys.js';
import { Bindings } from './bindings.js';
import type { RecordKey } from './record-key.js';
import { Departures } from './departures.js';
import { PageCache } from './page-cache.js';
import type { Lease } from './lease.js';
import { Leases } from './leases.js';
import { Room, type DirectoryTable, type Newcomer } from './room.js';
import type { DirectorySettings } from './settings.js';
import { natOf, natPairOf } from './nat.js';
import { Replica, leaseUpdate, type DirectoryUpdate } from './replica.js';

/** A registration being checked, with the values that several admission steps need. */
interface Registration extends RecordKey, Newcomer {
  readonly record: PeerRecord;
  readonly ip: string;
  readonly address: Address;
  readonly wallMs: number;
}

/**
 * Admits registrations and serves discovery. It emits each change that it admits as an `update`,
 * and takes changes from other copies of the directory through `replica`.
 */
export class Directory extends EventEmitter<{
  update: [DirectoryUpdate];
  displaced: [DirectoryTable];
  /** A request was for a network that is not served, or a record had a key, here in hex, that may not open a world. */
  denied: [Namespace, key?: string];
}> {
  readonly replica: Replica;
  readonly #clock: Clock;
  readonly #settings: DirectorySettings;
  readonly #bindings: Bindings;
  readonly #leases: Leases;
  readonly #pageCache = new PageCache();
  readonly #departures: Departures;
  readonly #room: Room;
  readonly #allowedKeys: AllowedKeys;

  constructor(clock: Clock, settings: DirectorySettings) {
    super();
    this.#clock = clock;
    this.#settings = settings;
    this.#allowedKeys = new AllowedKeys(settings);
    this.#bindings = new Bindings(clock, settings);
    this.#leases = new Leases(clock, this.#bindings, (namespace) =>
      this.#pageCache.delete(namespace),
    );
    this.#departures = new Departures(clock, settings);
    this.#room = new Room(this.#leases, settings, (table, leases) => {
      this.emit('displaced', table);
      this.#remove(leases);
    });
    this.replica = new Replica(clock, settings, {
      bindings: this.#bindings,
      leases: this.#leases,
      departures: this.#departures,
      room: this.#room,
    });
  }

  get sizes() {
    return {
      records: this.#leases.size,
      namespaces: this.#leases.namespaces,
      excessRecordBytes: this.#leases.excessBytes,
      bindings: this.#bindings.size,
      departures: this.#departures.size,
    };
  }

  /**
   * Runs the six steps of admission. The list of allowed networks is checked before the signature,
   * which is costly, and that of keys after it. The server counts the quota, because reservations share it.
   */
  admit(signed: Signed, ip: string, withinQuota: boolean): PeerRecord | Refusal {
    const registration = this.#read(signed, ip);

    if (registration instanceof WireError) return registration.reason;
    if (!withinQuota) return 'quota';
    if (!this.serves(registration.namespace)) return 'denied';
    if (!verifies(registration.record.publicKey, signed)) return 'bad-signature';
    if (!this.#allowsKey(registration)) return 'denied';
    if (this.#isStale(registration)) return 'stale-record';
    if (!this.#ownsId(registration)) return 'identity-mismatch';
    return this.#lacksRoom(registration) ?? this.#apply(registration);
  }

  /** Returns an encoded RendezvousPeers packet. */
  page(namespace: Namespace, cursor: number, limit: number): Buffer {
    if (!this.serves(namespace)) return encodePage([], 0, 0);
    const maxSize = this.#settings.discover_page_limit;
    const size = Math.min(limit || maxSize, maxSize);
    const nowMs = this.#clock.monotonicMs();
    // While lapsed leases wait to be cleared, a cached page could still list them.
    const isCacheable = cursor === 0 && size === maxSize && !this.#leases.sweep(nowMs);
    const cached = isCacheable && this.#pageCache.get(namespace, size);
    if (cached) return cached;
    const world = this.#leases.world(namespace, nowMs);
    if (!world) return encodePage([], 0, 0);
    const packet = encodePage(world.order.slice(cursor, size), cursor, world.byId.size);
    if (isCacheable) this.#pageCache.set(namespace, size, packet);
    return packet;
  }

  /** Checks a request's network against the list of allowed ones. */
  serves(namespace: Namespace): boolean {
    if (isAllowed(this.#settings.allowed_network_ids, namespace)) return true;
    this.emit('denied', namespace);
    return false;
  }

  recordsByWorld(): Map<Namespace, number> {
    return new Map([...this.#leases.worlds()].map(({ namespace, byId }) => [namespace, byId.size]));
  }

  recordsHeldBy(address: Address): number {
    return this.#leases.shares.records.get(shareKeyOf(address))?.amount ?? 0;
  }

  /** Removes the records that were registered from matching addresses, and returns their number. */
  dropRecords(matches: (address: Address) => boolean): Promise<number> {
    return countInSlices(this.#leases.all(), (lease) => {
      const isDropped = lease.heapIndex !== UNSCHEDULED && matches(lease.address);
      if (isDropped) this.#remove([lease]);
      return isDropped;
    });
  }

  registeredFrom(namespace: Namespace, id: NodeId): Address | undefined {
    return this.#leases.find(namespace, id, this.#clock.monotonicMs())?.address;
  }

  /** True if only listed keys may be called, and only at their records' addresses. */
  get isPrivate(): boolean {
    return this.#allowedKeys.isInUse;
  }

  mayBeCalled(namespace: Namespace, id: NodeId): boolean {
    if (!this.isPrivate) return true;
    const lease = this.#leases.find(namespace, id, this.#clock.monotonicMs());
    return lease !== undefined && this.#allowedKeys.has(lease.binding.key);
  }

  natPair({ namespace, source, target }: Pair): NatPair {
    const natAt = (id: NodeId) => this.#leases.find(namespace, id, this.#clock.monotonicMs())?.nat;
    return natPairOf(natAt(source), natAt(target));
  }

  #read(signed: Signed, ip: string): Registration | WireError {
    const record = tryDecode(() => decodePeerRecord(signed.record));
    if (record instanceof WireError) return record;
    const { namespace, id } = record;
    const nowMs = this.#clock.monotonicMs();
    const address = addressOf(ip);
    return {
      namespace,
      id,
      key: rawKey(record.publicKey).toString('latin1'),
      record,
      element: pageElement(signed),
      ip,
      address,
      share: shareKeyOf(address),
      held: this.#leases.find(namespace, id, nowMs),
      nowMs,
      wallMs: this.#clock.wallMs(),
    };
  }

  /** An unregister lists nothing, and is how any peer learns its own address. */
  #allowsKey({ namespace, key, record, nowMs }: Registration): boolean {
    const allowed = this.#allowedKeys;
    if (!allowed.isInUse || record.event === 'unregister' || allowed.has(key)) return true;
    if (allowed.hasHostIn(this.#leases.world(namespace, nowMs))) return true;
    this.emit('denied', namespace, rawKey(record.publicKey).toString('hex'));
    return false;
  }

  #isStale(registration: Registration): boolean {
    const { record, held, key, wallMs } = registration;
    return (
      Math.abs(record.issuedAtMs - wallMs) > this.#settings.clock_skew_seconds * 1000 ||
      (held?.binding.key === key && record.issuedAtMs < held.issuedAtMs) ||
      this.#departures.overrides(registration, record.issuedAtMs)
    );
  }

  #ownsId({ id, key, record }: Registration): boolean {
    return mayHaveKey(id, record.publicKey) && this.#bindings.allows(id, key);
  }

  #lacksRoom(registration: Registration): Refusal | undefined {
    return registration.record.event === 'unregister' ? undefined : this.#room.make(registration);
  }

  /** Removes records and tells the other copies. The ids stay bound to their keys. */
  #remove(leases: readonly Lease[]): void {
    for (const lease of leases) {
      const { id, world, binding, issuedAtMs } = lease;
      this.#leases.remove(lease);
      this.emit('update', {
        type: 'displacement',
        namespace: world.namespace,
        id,
        key: binding.key,
        issuedAtMs,
      });
    }
  }

  #apply(registration: Registration): PeerRecord {
    if (registration.record.event === 'unregister') this.#depart(registration);
    else this.#list(registration);
    return registration.record;
  }

  #depart({ namespace, id, key, record: { issuedAtMs } }: Registration): void {
    this.replica.depart({ namespace, id, key }, issuedAtMs);
    this.emit('update', { type: 'departure', namespace, id, key, issuedAtMs });
  }

  #list(registration: Registration): void {
    const { namespace, id, key, record, element, ip, address, held, nowMs, wallMs } = registration;
    // Anyone can replay a record that they have discovered. That must not move it to their address.
    if (held?.element === element && held.address !== address) return;
    const lifeMs = Math.min(
      this.#settings.registration_ttl_seconds * 1000,
      record.expiresAtMs - wallMs,
    );
    const lease = this.#leases.put(
      {
        namespace,
        id,
        key,
        element,
        address,
        issuedAtMs: record.issuedAtMs,
        admittedAtMs: wallMs,
        boundAtMs: wallMs,
        nat: natOf(record, ip),
      },
      nowMs + lifeMs,
    );
    if (this.listenerCount('update') > 0) this.emit('update', leaseUpdate(lease, nowMs));
  }
}

import { EventEmitter } from 'node:events';
import { addressOf, type Address } from '../net/address.js';
import type { Clock } from '../util/clock.js';
import type { NatPair, Refusal } from '../wire/reasons.js';
import { isAllowed, type Namespace, type NodeId } from '../wire/ids.js';
import type { Pair } from '../wire/message-types.js';
import { encodePage, pageElement } from '../wire/pages.js';
import { decodePeerRecord, type PeerRecord, type Signed } from '../wire/records.js';
import { WireError, tryDecode } from '../wire/rules.js';
import { rawKey, verifies } from '../wire/signature.js';
import { Bindings } from './bindings.js';
import type { RecordKey } from './record-key.js';
import { Departures } from './departures.js';
import { PageCache } from './page-cache.js';
import { Leases, MAX_EXCESS_BYTES, excessBytesOf, type Lease } from './leases.js';
import type { DirectorySettings } from './settings.js';
import { natOf, natPairOf } from './nat.js';
import { Replica, leaseUpdate, type DirectoryUpdate } from './replica.js';

/** A registration under way, with what several steps need worked out once. */
interface Registration extends RecordKey {
  readonly record: PeerRecord;
  readonly element: string;
  readonly ip: string;
  /** The live lease under this id in this namespace. */
  readonly held: Lease | undefined;
  readonly nowMs: number;
  readonly wallMs: number;
}

/**
 * Admits registrations and serves discovery. It emits each change that it admits as an `update`,
 * and takes changes from other copies of the directory through `replica`.
 */
export class Directory extends EventEmitter<{ update: [DirectoryUpdate] }> {
  readonly replica: Replica;
  readonly #clock: Clock;
  readonly #settings: DirectorySettings;
  readonly #bindings: Bindings;
  readonly #leases: Leases;
  readonly #pageCache = new PageCache();
  readonly #departures: Departures;

  constructor(clock: Clock, settings: DirectorySettings) {
    super();
    this.#clock = clock;
    this.#settings = settings;
    this.#bindings = new Bindings(clock, settings);
    this.#leases = new Leases(clock, this.#bindings, (namespace) =>
      this.#pageCache.delete(namespace),
    );
    this.#departures = new Departures(clock, settings);
    this.replica = new Replica(clock, settings, {
      bindings: this.#bindings,
      leases: this.#leases,
      departures: this.#departures,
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
   * which is costly. The server counts the quota, because reservations share it.
   */
  admit(signed: Signed, ip: string, withinQuota: boolean): PeerRecord | Refusal {
    const registration = this.#read(signed, ip);

    if (registration instanceof WireError) return registration.reason;
    if (!withinQuota) return 'quota';
    if (!isAllowed(this.#settings.allowed_network_ids, registration.namespace)) return 'denied';
    if (!verifies(registration.record.publicKey, signed)) return 'bad-signature';
    if (this.#isStale(registration)) return 'stale-record';
    if (!this.#bindings.allows(registration.id, registration.key)) return 'identity-mismatch';
    return this.#lacksRoom(registration) ?? this.#apply(registration);
  }

  /** Returns an encoded RendezvousPeers packet. */
  page(namespace: Namespace, cursor: number, limit: number): Buffer {
    if (!isAllowed(this.#settings.allowed_network_ids, namespace)) return encodePage([], 0, 0);
    const maxSize = this.#settings.discover_page_limit;
    const size = Math.min(limit || maxSize, maxSize);
    const nowMs = this.#clock.monotonicMs();
    // While lapsed leases wait to be cleared, a cached page could still list them.
    const isCacheable = cursor === 0 && size === maxSize && !this.#leases.sweep(nowMs);
    const cached = isCacheable && this.#pageCache.get(namespace, size);
    if (cached) return cached;
    const live = this.#leases.live(namespace, nowMs);
    const packet = encodePage(live.slice(cursor, size), cursor, live.size);
    if (isCacheable && live.size > 0) this.#pageCache.set(namespace, size, packet);
    return packet;
  }

  registeredFrom(namespace: Namespace, id: NodeId): Address | undefined {
    return this.#leases.find(namespace, id, this.#clock.monotonicMs())?.address;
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
    return {
      namespace,
      id,
      key: rawKey(record.publicKey).toString('latin1'),
      record,
      element: pageElement(signed),
      ip,
      held: this.#leases.find(namespace, id, nowMs),
      nowMs,
      wallMs: this.#clock.wallMs(),
    };
  }

  #isStale(registration: Registration): boolean {
    const { record, held, key, wallMs } = registration;
    return (
      Math.abs(record.issuedAtMs - wallMs) > this.#settings.clock_skew_seconds * 1000 ||
      (held?.binding.key === key && record.issuedAtMs < held.issuedAtMs) ||
      this.#departures.overrides(registration, record.issuedAtMs)
    );
  }

  #lacksRoom({ namespace, record, element, held, nowMs }: Registration): Refusal | undefined {
    if (record.event === 'unregister') return undefined;
    const leases = this.#leases;
    const settings = this.#settings;
    const growthBytes = excessBytesOf(element) - excessBytesOf(held?.element);
    const lacksNamespace = (): boolean =>
      leases.namespaces >= settings.max_namespaces && !leases.has(namespace);
    const lacksRecord = (): boolean =>
      (!held && leases.size >= settings.max_records) ||
      leases.excessBytes + growthBytes > MAX_EXCESS_BYTES;

    if (!held && leases.live(namespace, nowMs).size >= settings.max_records_per_namespace) {
      return 'namespace-full';
    }
    if (leases.staysFull(nowMs, lacksNamespace)) return 'namespace-limit';
    return leases.staysFull(nowMs, lacksRecord) ? 'record-limit' : undefined;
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
    const { record, element, ip, held, nowMs, wallMs } = registration;
    const address = addressOf(ip);
    // Anyone can replay a record that they have discovered. That must not move it to their address.
    if (held?.element === element && held.address !== address) return;
    const lifeMs = Math.min(
      this.#settings.registration_ttl_seconds * 1000,
      record.expiresAtMs - wallMs,
    );
    const data = {
      element,
      issuedAtMs: record.issuedAtMs,
      admittedAtMs: wallMs,
      address,
      nat: natOf(record, ip),
    };
    const lease = this.#leases.put(registration, data, nowMs + lifeMs, wallMs);
    if (this.listenerCount('update') > 0) this.emit('update', leaseUpdate(lease, nowMs));
  }
}

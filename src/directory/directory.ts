import { addressOf, type Address } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import type { NatPair, Refusal } from '../base/reasons.js';
import { isAllowed, type Namespace, type NodeId } from '../wire/ids.js';
import type { Pair } from '../wire/message-types.js';
import { encodePage, pageElement } from '../wire/pages.js';
import { decodePeerRecord, type PeerRecord, type Signed } from '../wire/records.js';
import { WireError, attempt } from '../wire/rules.js';
import { rawKey, verifies } from '../wire/signature.js';
import { Bindings } from './bindings.js';
import type { Claim } from './claim.js';
import { Departures } from './departures.js';
import { FirstPages } from './first-pages.js';
import { Leases, type Lease } from './leases.js';
import { MAX_EXCESS_BYTES, excessOf, type DirectoryLimits } from './limits.js';
import { natOf, natPairOf } from './nat.js';
import { Replica, leaseFact, type DirectoryFact } from './replica.js';

export interface DirectoryPool {
  /** Told of each change that was admitted here. */
  changed(fact: DirectoryFact): void;
}

/** A registration under way, with what several steps need worked out once. */
interface Application extends Claim {
  readonly record: PeerRecord;
  readonly element: string;
  readonly ip: string;
  /** The live lease under this id in this namespace. */
  readonly held: Lease | undefined;
  readonly nowMs: number;
  readonly wallMs: number;
}

/** Who is in which world: admission, leases and discovery. */
export class Directory {
  readonly replica: Replica;
  readonly #clock: Clock;
  readonly #limits: DirectoryLimits;
  readonly #bindings: Bindings;
  readonly #leases: Leases;
  readonly #firstPages = new FirstPages();
  readonly #departures: Departures;
  readonly #pool: DirectoryPool | undefined;

  constructor(clock: Clock, limits: DirectoryLimits, pool?: DirectoryPool) {
    this.#pool = pool;
    this.#clock = clock;
    this.#limits = limits;
    this.#bindings = new Bindings(clock, limits);
    this.#leases = new Leases(clock, this.#bindings, (namespace) =>
      this.#firstPages.delete(namespace),
    );
    this.#departures = new Departures(clock, limits);
    this.replica = new Replica(clock, limits, {
      bindings: this.#bindings,
      leases: this.#leases,
      departures: this.#departures,
    });
  }

  get sizes(): Record<
    'records' | 'namespaces' | 'excessRecordBytes' | 'bindings' | 'departures',
    number
  > {
    return {
      records: this.#leases.size,
      namespaces: this.#leases.namespaces,
      excessRecordBytes: this.#leases.excessBytes,
      bindings: this.#bindings.size,
      departures: this.#departures.size,
    };
  }

  /**
   * The six steps of admission, with the operator's list of networks ahead of the costly one. The
   * quota is the server's to count, since reservations share it.
   */
  admit(signed: Signed, ip: string, withinQuota: boolean): PeerRecord | Refusal {
    const application = this.#read(signed, ip);

    if (application instanceof WireError) return application.reason;
    if (!withinQuota) return 'quota';
    if (!isAllowed(this.#limits.allowed_network_ids, application.namespace)) return 'denied';
    if (!verifies(application.record.publicKey, signed)) return 'bad-signature';
    if (this.#isStale(application)) return 'stale-record';
    if (!this.#bindings.allows(application.id, application.key)) return 'identity-mismatch';
    return this.#lacksRoom(application) ?? this.#apply(application);
  }

  /** A RendezvousPeers packet. */
  page(namespace: Namespace, cursor: number, limit: number): Buffer {
    if (!isAllowed(this.#limits.allowed_network_ids, namespace)) return encodePage([], 0, 0);
    const most = this.#limits.discover_page_limit;
    const size = Math.min(limit || most, most);
    const nowMs = this.#clock.monotonicMs();
    // A page built while lapsed leases wait to be cleared would outlast the next one to lapse.
    const isReusable = cursor === 0 && size === most && !this.#leases.sweep(nowMs);
    const built = isReusable && this.#firstPages.get(namespace, size);
    if (built) return built;
    const live = this.#leases.live(namespace, nowMs);
    const packet = encodePage(live.slice(cursor, size), cursor, live.size);
    if (isReusable && live.size > 0) this.#firstPages.set(namespace, size, packet);
    return packet;
  }

  registeredFrom(namespace: Namespace, id: NodeId): Address | undefined {
    return this.#leases.find(namespace, id, this.#clock.monotonicMs())?.address;
  }

  natPair({ namespace, source, target }: Pair): NatPair {
    const natAt = (id: NodeId) => this.#leases.find(namespace, id, this.#clock.monotonicMs())?.nat;
    return natPairOf(natAt(source), natAt(target));
  }

  #read(signed: Signed, ip: string): Application | WireError {
    const record = attempt(() => decodePeerRecord(signed.record));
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

  #isStale(application: Application): boolean {
    const { record, held, key, wallMs } = application;
    return (
      Math.abs(record.issuedAtMs - wallMs) > this.#limits.clock_skew_seconds * 1000 ||
      (held?.binding.key === key && record.issuedAtMs < held.issuedAtMs) ||
      this.#departures.overrides(application, record.issuedAtMs)
    );
  }

  #lacksRoom({ namespace, record, element, held, nowMs }: Application): Refusal | undefined {
    if (record.event === 'unregister') return undefined;
    const leases = this.#leases;
    const limits = this.#limits;
    const growthBytes = excessOf(element) - excessOf(held?.element);
    const noWorld = (): boolean =>
      leases.namespaces >= limits.max_namespaces && !leases.has(namespace);
    const noPlace = (): boolean =>
      (!held && leases.size >= limits.max_records) ||
      leases.excessBytes + growthBytes > MAX_EXCESS_BYTES;

    if (!held && leases.live(namespace, nowMs).size >= limits.max_records_per_namespace) {
      return 'namespace-full';
    }
    if (leases.staysFull(nowMs, noWorld)) return 'namespace-limit';
    return leases.staysFull(nowMs, noPlace) ? 'record-limit' : undefined;
  }

  #apply(application: Application): PeerRecord {
    if (application.record.event === 'unregister') this.#depart(application);
    else this.#list(application);
    return application.record;
  }

  #depart({ namespace, id, key, record: { issuedAtMs } }: Application): void {
    this.replica.depart({ namespace, id, key }, issuedAtMs);
    this.#pool?.changed({ type: 'departure', namespace, id, key, issuedAtMs });
  }

  #list(application: Application): void {
    const { record, element, ip, held, nowMs, wallMs } = application;
    const address = addressOf(ip);
    // Anyone can read a record and send it again; that must not make them its address.
    if (held?.element === element && held.address !== address) return;
    const lifeMs = Math.min(
      this.#limits.registration_ttl_seconds * 1000,
      record.expiresAtMs - wallMs,
    );
    const listing = {
      element,
      issuedAtMs: record.issuedAtMs,
      admittedAtMs: wallMs,
      address,
      nat: natOf(record, ip),
    };
    const lease = this.#leases.put(application, listing, nowMs + lifeMs, wallMs);
    this.#pool?.changed(leaseFact(lease, nowMs));
  }
}

import { sha256 } from '@noble/hashes/sha2.js';
import { addressOf, type Address } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import { ExpiringMap } from '../base/expiring-map.js';
import type { NatPair, Refusal } from '../base/reasons.js';
import { isAllowed, type Namespace, type NodeId } from '../wire/ids.js';
import type { Pair } from '../wire/message-types.js';
import { encodePage, pageElement } from '../wire/messages.js';
import { decodePeerRecord, type PeerRecord, type Signed } from '../wire/records.js';
import { MAX_FRAME_BYTES, WireError, attempt } from '../wire/rules.js';
import { rawKey, verifies } from '../wire/signature.js';
import { Bindings } from './bindings.js';
import { Leases, type Lease } from './leases.js';
import { DAY_MS, MAX_EXCESS_BYTES, excessOf, type DirectoryLimits } from './limits.js';
import { natOf, natPairOf } from './nat.js';

/** Room for the header and fields around a page's records. */
const MAX_PAGE_BYTES = MAX_FRAME_BYTES - 64;

/** Who is in which world: admission, leases and discovery. */
export class Directory {
  readonly #clock: Clock;
  readonly #limits: DirectoryLimits;
  readonly #bindings: Bindings;
  readonly #leases: Leases;
  /** The issuedAt of each key's last departure from each namespace. */
  readonly #departures: ExpiringMap<number>;

  constructor(clock: Clock, limits: DirectoryLimits) {
    this.#clock = clock;
    this.#limits = limits;
    this.#bindings = new Bindings(clock, limits);
    this.#leases = new Leases(clock, this.#bindings, () => undefined);
    this.#departures = new ExpiringMap(clock, () => limits.max_records);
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
    const record = attempt(() => decodePeerRecord(signed.record));
    const element = pageElement(signed).toString('latin1');

    if (record instanceof WireError) return record.reason;
    if (!withinQuota) return 'quota';
    if (!isAllowed(this.#limits.allowed_network_ids, record.namespace)) return 'denied';
    if (!verifies(record.publicKey, signed)) return 'bad-signature';
    if (this.#isStale(record)) return 'stale-record';
    if (!this.#bindings.allows(record.id, keyOf(record))) return 'identity-mismatch';
    return this.#lacksRoom(record, element) ?? this.#apply(record, element, ip);
  }

  /** A RendezvousPeers packet. */
  page(namespace: Namespace, cursor: number, limit: number): Buffer {
    if (!isAllowed(this.#limits.allowed_network_ids, namespace)) return encodePage(0, []);
    const most = this.#limits.discover_page_limit;
    const live = this.#leases.live(namespace, this.#clock.monotonicMs());
    let bytes = 0;
    const elements = live
      .slice(cursor, Math.min(limit || most, most))
      .filter(({ element }) => (bytes += element.length) <= MAX_PAGE_BYTES)
      .map(({ element }) => Buffer.from(element, 'latin1'));
    const next = cursor + elements.length;
    return encodePage(next < live.size ? next : 0, elements);
  }

  registeredFrom(namespace: Namespace, id: NodeId): Address | undefined {
    return this.#held({ namespace, id })?.address;
  }

  natPair({ namespace, source, target }: Pair): NatPair {
    return natPairOf(
      this.#held({ namespace, id: source })?.nat,
      this.#held({ namespace, id: target })?.nat,
    );
  }

  #held({ namespace, id }: Pick<PeerRecord, 'namespace' | 'id'>): Lease | undefined {
    return this.#leases.find(namespace, id, this.#clock.monotonicMs());
  }

  #isStale(record: PeerRecord): boolean {
    const { issuedAtMs } = record;
    const held = this.#held(record);
    return (
      Math.abs(issuedAtMs - this.#clock.wallMs()) > this.#limits.clock_skew_seconds * 1000 ||
      (held?.binding.key === keyOf(record) && issuedAtMs < held.issuedAtMs) ||
      issuedAtMs <= (this.#departures.get(departureKey(record)) ?? -1)
    );
  }

  #lacksRoom(record: PeerRecord, element: string): Refusal | undefined {
    if (record.event === 'unregister') return undefined;
    const held = this.#held(record);
    const growthBytes = excessOf(element) - excessOf(held?.element);
    const { namespace } = record;
    const [leases, limits, nowMs] = [this.#leases, this.#limits, this.#clock.monotonicMs()];
    const noWorld = (): boolean =>
      !leases.has(namespace) && leases.namespaces >= limits.max_namespaces;
    const noPlace = (): boolean =>
      (!held && leases.size >= limits.max_records) ||
      leases.excessBytes + growthBytes > MAX_EXCESS_BYTES;

    if (!held && leases.live(namespace, nowMs).size >= limits.max_records_per_namespace) {
      return 'namespace-full';
    }
    if (leases.staysFull(nowMs, noWorld)) return 'namespace-limit';
    if (leases.staysFull(nowMs, noPlace)) return 'record-limit';
    return undefined;
  }

  #apply(record: PeerRecord, element: string, ip: string): PeerRecord {
    const { namespace, id, issuedAtMs } = record;
    const held = this.#held(record);
    if (record.event === 'unregister') {
      if (held) this.#leases.remove(held, true);
      else this.#bindings.release(id);
      // Kept for as long as an earlier record could still pass for fresh.
      const keepMs = Math.max(DAY_MS, 2000 * this.#limits.clock_skew_seconds);
      this.#departures.set(departureKey(record), issuedAtMs, keepMs);
      return record;
    }
    const address = addressOf(ip);
    // Anyone can read a record and send it again; that must not make them its address.
    if (held?.element === element && held.address !== address) return record;
    const lifeMs = Math.min(
      this.#limits.registration_ttl_seconds * 1000,
      record.expiresAtMs - this.#clock.wallMs(),
    );
    const dueMs = this.#clock.monotonicMs() + lifeMs;
    const registration = { element, issuedAtMs, address, nat: natOf(record, ip) };
    this.#leases.put(namespace, id, keyOf(record), registration, dueMs);
    return record;
  }
}

const keyOf = (record: PeerRecord): string => rawKey(record.publicKey).toString('latin1');

/** A digest, so that a departure's size does not depend on its genesis hash. */
const departureKey = (record: PeerRecord): string =>
  Buffer.from(sha256(Buffer.from(keyOf(record) + record.id + record.namespace, 'latin1'))).toString(
    'latin1',
  );

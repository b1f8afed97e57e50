import type { Address } from '../net/address.js';
import type { Clock } from '../util/clock.js';
import { ExpiringMap } from '../util/expiring-map.js';
import type { Namespace, NodeId } from '../wire/ids.js';
import type { RemoteReservation, Reservation, ReservationInfo } from './interfaces.js';

/** After a reservation ends, calls wait this long for its holder to reserve again. */
const GRACE_MS = 5000;
export const MAX_GRACE_PERIODS = 20_000;

/** One node id in one namespace, which is what a call is made to. */
export type HostKey = string & { readonly brand: 'HostKey' };
export const hostKeyOf = (namespace: Namespace, id: NodeId): HostKey => (id + namespace) as HostKey;

/** What the relay needs to know of the directory. */
export interface Registrations {
  /** True if only a reservation from the address of its id's record counts. */
  readonly isPrivate: boolean;
  /** Returns the source address of the id's live registration. */
  registeredFrom(namespace: Namespace, id: NodeId): Address | undefined;
  mayBeCalled(namespace: Namespace, id: NodeId): boolean;
}

interface GracePeriod {
  readonly namespace: Namespace;
  readonly peer: NodeId;
  hasFreeReserve: boolean;
}

type AnyReservation = Reservation | RemoteReservation;
const graceKey = (host: HostKey, address: Address): string => `${host} ${address}`;

/** Finds the reservation that a call should take, or says that the call should wait for one. */
export class ReservationIndex {
  /** Called when an address's grace period ends, since `choose` may then have another answer. */
  onGraceEnd: ((namespace: Namespace, id: NodeId) => void) | undefined;
  readonly #registrations: Registrations;
  /** Oldest first. There is one per address, unless two daemons each granted one at the same moment. */
  readonly #byHost = new Map<HostKey, AnyReservation[]>();
  readonly #graceByHost: ExpiringMap<true>;
  readonly #graceByAddress: ExpiringMap<GracePeriod>;

  constructor(clock: Clock, registrations: Registrations) {
    this.#registrations = registrations;
    this.#graceByHost = new ExpiringMap(clock, () => MAX_GRACE_PERIODS);
    this.#graceByAddress = new ExpiringMap(
      clock,
      () => MAX_GRACE_PERIODS,
      (_key, { namespace, peer }) => this.onGraceEnd?.(namespace, peer),
    );
  }

  get hosts(): number {
    return this.#byHost.size;
  }

  get gracePeriods(): number {
    return this.#graceByHost.size + this.#graceByAddress.size;
  }

  list(namespace: Namespace, id: NodeId): readonly AnyReservation[] {
    return this.#byHost.get(hostKeyOf(namespace, id)) ?? [];
  }

  add(added: AnyReservation): void {
    const host = hostKeyOf(added.namespace, added.peer);
    const listed = this.#byHost.get(host) ?? [];
    if (listed.some(({ replaces }) => replaces.includes(added.stampMs))) return;
    const kept = listed.filter(({ stampMs }) => !added.replaces.includes(stampMs));
    const position = kept.findLastIndex(({ stampMs }) => stampMs <= added.stampMs) + 1;
    this.#byHost.set(host, kept.toSpliced(position, 0, added));
  }

  remove(removed: ReservationInfo): void {
    const host = hostKeyOf(removed.namespace, removed.peer);
    const kept = this.#byHost.get(host)?.filter((other) => other !== removed) ?? [];
    if (kept.length > 0) this.#byHost.set(host, kept);
    else this.#byHost.delete(host);
  }

  /** Call it when a reservation ends. With `isFree`, the next RelayReserve costs no quota. */
  startGracePeriod({ namespace, peer, address }: ReservationInfo, isFree: boolean): void {
    const host = hostKeyOf(namespace, peer);
    const key = graceKey(host, address);
    const hasFreeReserve = isFree || this.#graceByAddress.get(key)?.hasFreeReserve === true;
    this.#graceByHost.set(host, true, GRACE_MS);
    this.#graceByAddress.set(key, { namespace, peer, hasFreeReserve }, GRACE_MS);
  }

  /** Returns the reservation that a call would take now, or `wait` during a grace period. */
  choose(namespace: Namespace, id: NodeId): AnyReservation | 'wait' | undefined {
    return this.#registrations.mayBeCalled(namespace, id) ? this.locate(namespace, id) : undefined;
  }

  /** Like `choose`, but also for a guest of a private relay, who cannot be called and may still punch. */
  locate(namespace: Namespace, id: NodeId): AnyReservation | 'wait' | undefined {
    const host = hostKeyOf(namespace, id);
    const listed = this.#byHost.get(host) ?? [];
    const registeredAddress = this.#registrations.registeredFrom(namespace, id);
    if (registeredAddress !== undefined) {
      const own = listed.findLast(({ address }) => address === registeredAddress);
      if (own) return own;
      if (this.#graceByAddress.get(graceKey(host, registeredAddress))) return 'wait';
    }
    if (this.#registrations.isPrivate) return undefined;
    if (listed.length > 0) return listed.at(-1);
    return this.#graceByHost.get(host) ? 'wait' : undefined;
  }

  /** Returns true, once, if this address may reserve this id again without using its quota. */
  takeFreeReserve(namespace: Namespace, id: NodeId, address: Address): boolean {
    const grace = this.#graceByAddress.get(graceKey(hostKeyOf(namespace, id), address));
    if (!grace?.hasFreeReserve) return false;
    grace.hasFreeReserve = false;
    return true;
  }
}

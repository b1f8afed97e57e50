import type { Address } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import { ExpiringMap } from '../base/expiring-map.js';
import type { Namespace, NodeId } from '../wire/ids.js';
import type { Offer, RegisteredFrom, RemoteOffer } from './ports.js';
import type { Reservation } from './reservations.js';

/** How long a holder has to reserve again: calls wait for it, and the request may be free. */
const GAP_MS = 5000;
export const MAX_GAPS = 20_000;

/** One id in one namespace: what a call is made to. */
export type Line = string & { readonly brand: 'Line' };
export const lineOf = (namespace: Namespace, id: NodeId): Line => (id + namespace) as Line;

type Place = Pick<Offer, 'namespace' | 'peer' | 'address'>;
const gapKey = (line: Line, address: Address): string => `${line} ${address}`;

/** Who can be called, through which reservation, and who is expected back in a moment. */
export class Lines {
  readonly #registeredFrom: RegisteredFrom;
  /** Oldest first. One per address, unless members of a pool granted two at once. */
  readonly #offers = new Map<Line, (Reservation | RemoteOffer)[]>();
  readonly #lineGaps: ExpiringMap<true>;
  readonly #addressGaps: ExpiringMap<{ free: boolean }>;

  constructor(clock: Clock, registeredFrom: RegisteredFrom) {
    this.#registeredFrom = registeredFrom;
    this.#lineGaps = new ExpiringMap(clock, () => MAX_GAPS);
    this.#addressGaps = new ExpiringMap(clock, () => MAX_GAPS);
  }

  get sizes(): Record<'lines' | 'gaps', number> {
    return { lines: this.#offers.size, gaps: this.#lineGaps.size + this.#addressGaps.size };
  }

  offers(namespace: Namespace, id: NodeId): readonly (Reservation | RemoteOffer)[] {
    return this.#offers.get(lineOf(namespace, id)) ?? [];
  }

  add(offer: Reservation | RemoteOffer): void {
    const line = lineOf(offer.namespace, offer.peer);
    const all = this.#offers.get(line) ?? [];
    if (all.some(({ replaces }) => replaces.includes(offer.stampMs))) return;
    const others = all.filter(({ stampMs }) => !offer.replaces.includes(stampMs));
    const at = others.findLastIndex(({ stampMs }) => stampMs <= offer.stampMs) + 1;
    this.#offers.set(line, others.toSpliced(at, 0, offer));
  }

  remove(offer: Offer): void {
    const line = lineOf(offer.namespace, offer.peer);
    const others = this.#offers.get(line)?.filter((other) => other !== offer) ?? [];
    if (others.length > 0) this.#offers.set(line, others);
    else this.#offers.delete(line);
  }

  /** A reservation has ended. With `free`, its holder's next RelayReserve costs no quota. */
  expectBack({ namespace, peer, address }: Place, free: boolean): void {
    const line = lineOf(namespace, peer);
    const key = gapKey(line, address);
    this.#lineGaps.set(line, true, GAP_MS);
    this.#addressGaps.set(key, { free: free || this.#addressGaps.get(key)?.free === true }, GAP_MS);
  }

  /** The reservation that a call would take now; `wait` where the right one is expected soon. */
  choose(namespace: Namespace, id: NodeId): Reservation | RemoteOffer | 'wait' | undefined {
    const line = lineOf(namespace, id);
    const offers = this.#offers.get(line) ?? [];
    const home = this.#registeredFrom(namespace, id);
    if (home !== undefined) {
      const own = offers.findLast(({ address }) => address === home);
      if (own) return own;
      if (this.#addressGaps.get(gapKey(line, home))) return 'wait';
    }
    return offers.at(-1) ?? (this.#lineGaps.get(line) && 'wait');
  }

  /** Spends the free RelayReserve that this address is owed for this id, if there is one. */
  takeFreeReserve(namespace: Namespace, id: NodeId, address: Address): boolean {
    const gap = this.#addressGaps.get(gapKey(lineOf(namespace, id), address));
    if (!gap?.free) return false;
    gap.free = false;
    return true;
  }
}

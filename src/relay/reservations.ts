import type { Address } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import { Deadlines, UNSCHEDULED, type Scheduled } from '../base/deadlines.js';
import { ExpiringMap } from '../base/expiring-map.js';
import type { Namespace, NodeId } from '../wire/ids.js';
import type { Holder, RegisteredFrom, RelayLimits } from './ports.js';
import { proofHolds, proofOf, type Grant } from './proof.js';

/** How long a holder has to reserve again: calls wait for it, and the request may be free. */
export const GAP_MS = 5000;
export const MAX_GAPS = 20_000;

/** One id in one namespace: what a call is made to. */
export type Line = string & { readonly brand: 'Line' };
export const lineOf = (namespace: Namespace, id: NodeId): Line => (id + namespace) as Line;

export interface Reservation extends Grant, Scheduled {
  readonly holder: Holder;
  readonly address: Address;
  /** In hex: a Buffer would pin a slab of the pool for as long as the reservation lasts. */
  readonly proof: string;
  /** A Java holder closes on a PunchSync, so a stranger can force it to reserve again. */
  punched: boolean;
}

export type Ending = 'used' | 'expired' | 'closed';

/** Who can be called, on which connection, and who is expected back in a moment. */
export class Reservations {
  readonly #clock: Clock;
  readonly #limits: RelayLimits;
  readonly #hmacKey: Uint8Array;
  readonly #registeredFrom: RegisteredFrom;
  /** Those that can take a call: one per address, oldest first. */
  readonly #lines = new Map<Line, Reservation[]>();
  /** All that are open, superseded ones too. */
  readonly #open: Deadlines<Reservation>;
  readonly #lineGaps: ExpiringMap<true>;
  readonly #addressGaps: ExpiringMap<{ free: boolean }>;

  constructor(
    clock: Clock,
    limits: RelayLimits,
    hmacKey: Uint8Array,
    registeredFrom: RegisteredFrom,
  ) {
    this.#clock = clock;
    this.#limits = limits;
    this.#hmacKey = hmacKey;
    this.#registeredFrom = registeredFrom;
    this.#lineGaps = new ExpiringMap(clock, () => MAX_GAPS);
    this.#addressGaps = new ExpiringMap(clock, () => MAX_GAPS);
    this.#open = new Deadlines(clock, (reservation) => {
      this.#withdraw(reservation, 'expired');
      reservation.holder.close();
    });
  }

  get sizes(): Record<'reservations' | 'lines' | 'gaps', number> {
    const gaps = this.#lineGaps.size + this.#addressGaps.size;
    return { reservations: this.#open.size, lines: this.#lines.size, gaps };
  }

  all(): Reservation[] {
    return this.#open.all();
  }

  /** `renewed` is the reservation that this holder already has for the same id, if any. */
  grant(holder: Holder, namespace: Namespace, peer: NodeId, renewed?: Reservation): Reservation {
    const ttlMs = this.#limits.reservation_ttl_seconds * 1000;
    const expiresAtMs = this.#clock.wallMs() + ttlMs;
    const maxBytes = this.#limits.reservation_max_bytes;
    const maxDurationMs = this.#limits.reservation_max_duration_seconds * 1000;
    const grant = { namespace, peer, expiresAtMs, maxBytes, maxDurationMs };
    const reservation: Reservation = {
      ...grant,
      holder,
      address: holder.address,
      proof: proofOf(this.#hmacKey, grant).toString('hex'),
      punched: renewed?.punched ?? false,
      dueMs: 0,
      slot: UNSCHEDULED,
    };
    if (renewed) this.#open.delete(renewed);
    this.#open.set(reservation, this.#clock.monotonicMs() + ttlMs);
    const line = lineOf(namespace, peer);
    const others = this.#lines.get(line)?.filter(({ address }) => address !== holder.address);
    this.#lines.set(line, others ? [...others, reservation] : [reservation]);
    return reservation;
  }

  end(reservation: Reservation, ending: Ending): void {
    if (reservation.slot === UNSCHEDULED) return;
    this.#open.delete(reservation);
    this.#withdraw(reservation, ending);
  }

  /** The reservation that a call would take now; `wait` where the right one is expected soon. */
  choose(namespace: Namespace, id: NodeId): Reservation | 'wait' | undefined {
    const line = lineOf(namespace, id);
    const offers = this.#lines.get(line) ?? [];
    const home = this.#registeredFrom(namespace, id);
    if (home !== undefined) {
      const own = offers.find(({ address }) => address === home);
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

  proofHolds(reservation: Reservation): boolean {
    return proofHolds(this.#hmacKey, reservation, Buffer.from(reservation.proof, 'hex'));
  }

  #withdraw(reservation: Reservation, ending: Ending): void {
    const line = lineOf(reservation.namespace, reservation.peer);
    const others = this.#lines.get(line)?.filter((other) => other !== reservation) ?? [];
    if (others.length > 0) this.#lines.set(line, others);
    else this.#lines.delete(line);

    const key = gapKey(line, reservation.address);
    const free = ending !== 'closed' || reservation.punched;
    this.#lineGaps.set(line, true, GAP_MS);
    this.#addressGaps.set(key, { free: free || this.#addressGaps.get(key)?.free === true }, GAP_MS);
  }
}

const gapKey = (line: Line, address: Address): string => `${line} ${address}`;

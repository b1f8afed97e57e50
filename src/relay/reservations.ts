import type { Clock } from '../base/clock.js';
import { Deadlines, UNSCHEDULED, type Scheduled } from '../base/deadlines.js';
import type { Namespace, NodeId } from '../wire/ids.js';
import type { Lines } from './lines.js';
import type { Holder, Offer, RelayLimits, RelayPool } from './ports.js';
import { proofHolds, proofOf, type Grant } from './proof.js';

export interface Reservation extends Offer, Grant, Scheduled {
  readonly holder: Holder;
  /** In hex: a Buffer would pin a slab of the pool for as long as the reservation lasts. */
  readonly proof: string;
  /** A Java holder closes on a PunchSync, so a stranger can force it to reserve again. */
  punched: boolean;
}

export type Ending = 'used' | 'expired' | 'closed';

export interface ReservationParts {
  readonly clock: Clock;
  readonly limits: RelayLimits;
  readonly hmacKey: Uint8Array;
  readonly pool: RelayPool | undefined;
}

/** The reservations held by this daemon's own connections, superseded ones too. */
export class Reservations {
  readonly #parts: ReservationParts;
  readonly #lines: Lines;
  readonly #open: Deadlines<Reservation>;
  #tickets = 0;

  constructor(parts: ReservationParts, lines: Lines) {
    this.#parts = parts;
    this.#lines = lines;
    this.#open = new Deadlines(parts.clock, (reservation) => {
      this.#withdraw(reservation, 'expired');
      reservation.holder.close();
    });
  }

  get size(): number {
    return this.#open.size;
  }

  all(): Reservation[] {
    return this.#open.all();
  }

  /** `renewed` is the reservation that this holder already has for the same id, if any. */
  grant(holder: Holder, namespace: Namespace, peer: NodeId, renewed?: Reservation): Reservation {
    const { clock, limits, hmacKey, pool } = this.#parts;
    const ttlMs = limits.reservation_ttl_seconds * 1000;
    const wallMs = clock.wallMs();
    const expiresAtMs = wallMs + ttlMs;
    const maxBytes = limits.reservation_max_bytes;
    const maxDurationMs = limits.reservation_max_duration_seconds * 1000;
    const proof = proofOf(hmacKey, { namespace, peer, expiresAtMs, maxBytes, maxDurationMs });
    const known = this.#lines.offers(namespace, peer);
    const reservation: Reservation = {
      namespace,
      peer,
      address: holder.address,
      ticket: renewed?.ticket ?? ++this.#tickets,
      stampMs: Math.max(wallMs, (known.at(-1)?.stampMs ?? 0) + 1) + Math.random(),
      replaces: known
        .filter(({ address }) => address === holder.address)
        .map(({ stampMs }) => stampMs),
      expiresAtMs,
      maxBytes,
      maxDurationMs,
      holder,
      proof: proof.toString('hex'),
      punched: renewed?.punched ?? false,
      dueMs: 0,
      slot: UNSCHEDULED,
    };
    if (renewed) this.#open.delete(renewed);
    this.#open.set(reservation, clock.monotonicMs() + ttlMs);
    this.#lines.add(reservation);
    pool?.offered(reservation);
    return reservation;
  }

  end(reservation: Reservation, ending: Ending): void {
    if (reservation.slot === UNSCHEDULED) return;
    this.#open.delete(reservation);
    this.#withdraw(reservation, ending);
  }

  proofHolds(reservation: Reservation): boolean {
    return proofHolds(this.#parts.hmacKey, reservation, Buffer.from(reservation.proof, 'hex'));
  }

  #withdraw(reservation: Reservation, ending: Ending): void {
    const free = ending !== 'closed' || reservation.punched;
    this.#lines.remove(reservation);
    this.#lines.expectBack(reservation, free);
    this.#parts.pool?.withdrawn(reservation, free);
  }
}

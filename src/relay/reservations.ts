import { randomBytes, timingSafeEqual } from 'node:crypto';
import { Deadlines, UNSCHEDULED } from '../util/deadlines.js';
import { hexBytes, type Namespace, type NodeId } from '../wire/ids.js';
import type { Holder, RelayContext, Reservation } from './interfaces.js';
import { proofOf } from './proof.js';
import type { ReservationIndex } from './reservation-index.js';

type EndReason = 'used' | 'expired' | 'closed';

/** Grants and expires the reservations of this daemon's own connections, superseded ones too. */
export class Reservations {
  readonly #context: RelayContext;
  readonly #index: ReservationIndex;
  readonly #hmacKey: Buffer;
  readonly #open: Deadlines<Reservation>;
  #lastTicket = 0;

  constructor(context: RelayContext, index: ReservationIndex) {
    const keyHex = context.settings.reservation_hmac_key_hex;
    this.#context = context;
    this.#index = index;
    this.#hmacKey = keyHex ? hexBytes(keyHex) : randomBytes(32);
    this.#open = new Deadlines(context.clock, (reservation) => {
      this.#release(reservation, 'expired');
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
    const { clock, settings } = this.#context;
    const ttlMs = settings.reservation_ttl_seconds * 1000;
    const wallMs = clock.wallMs();
    const expiresAtMs = wallMs + ttlMs;
    const maxBytes = settings.reservation_max_bytes;
    const maxDurationMs = settings.reservation_max_duration_seconds * 1000;
    const proof = proofOf(this.#hmacKey, { namespace, peer, expiresAtMs, maxBytes, maxDurationMs });
    const listed = this.#index.list(namespace, peer);
    const superseded = listed.filter(({ address }) => address === holder.address);
    const latestStampMs = listed.at(-1)?.stampMs ?? 0;
    const reservation: Reservation = {
      namespace,
      peer,
      address: holder.address,
      ticket: renewed?.ticket ?? ++this.#lastTicket,
      stampMs: Math.max(wallMs, latestStampMs + 1) + Math.random(),
      replaces: superseded.map(({ stampMs }) => stampMs),
      expiresAtMs,
      maxBytes,
      maxDurationMs,
      holder,
      proof: proof.toString('hex'),
      punched: renewed?.punched ?? false,
      dueMs: 0,
      heapIndex: UNSCHEDULED,
    };
    if (renewed) this.#open.delete(renewed);
    this.#open.set(reservation, clock.monotonicMs() + ttlMs);
    this.#index.add(reservation);
    this.#context.emit('reserved', reservation);
    return reservation;
  }

  end(reservation: Reservation, reason: EndReason): void {
    if (reservation.heapIndex === UNSCHEDULED) return;
    this.#open.delete(reservation);
    if (reservation.dueMs < Infinity) this.#release(reservation, reason);
  }

  /** Unlists every reservation and stops its expiry: a punch or an expiry would make its holder leave. */
  suspendAll(): void {
    for (const reservation of this.all()) {
      this.#open.set(reservation, Infinity);
      this.#release(reservation, 'expired');
    }
  }

  proofHolds(reservation: Reservation): boolean {
    return timingSafeEqual(proofOf(this.#hmacKey, reservation), hexBytes(reservation.proof));
  }

  #release(reservation: Reservation, reason: EndReason): void {
    // Strangers can call or punch a host at will, so reserving again must not cost it quota.
    const isFree = reason !== 'closed' || reservation.punched;
    this.#index.remove(reservation);
    this.#index.startGracePeriod(reservation, isFree);
    this.#context.emit('released', reservation, isFree);
  }
}

import type {
  Call,
  RemoteLeg,
  RemoteReservation,
  ReservationInfo,
} from '../../relay/interfaces.js';
import type { Relay } from '../../relay/relay.js';
import { infoOf } from './messages.js';

/** If a call could not use a reservation, it is listed again after this long, unless withdrawn. */
const RETRY_MS = 250;

type Dial = (reservation: ReservationInfo, call: Call) => Promise<RemoteLeg | undefined>;

/** Lists one other member's reservations in this daemon's index. */
export class RemoteReservations {
  readonly #relay: Relay;
  readonly #dial: Dial;
  readonly #byTicket = new Map<number, RemoteReservation>();

  constructor(relay: Relay, dial: Dial) {
    this.#relay = relay;
    this.#dial = dial;
  }

  add(info: ReservationInfo): void {
    const reservation: RemoteReservation = {
      ...infoOf(info),
      dial: async (call) => {
        const remote = await this.#dial(reservation, call);
        if (!remote) this.#relay.clock.after(RETRY_MS, () => this.#list(reservation));
        return remote;
      },
    };
    const renewed = this.#byTicket.get(reservation.ticket);
    if (renewed) this.#relay.index.remove(renewed);
    this.#byTicket.set(reservation.ticket, reservation);
    this.#list(reservation);
  }

  withdraw(info: ReservationInfo, isFree: boolean): void {
    const reservation = this.#byTicket.get(info.ticket);
    this.#byTicket.delete(info.ticket);
    if (reservation) this.#relay.index.remove(reservation);
    this.#relay.index.startGracePeriod(info, isFree);
  }

  /** Withdraws them all. Each host gets the usual grace period, since it may be about to reserve again. */
  clear(): void {
    for (const reservation of this.#byTicket.values()) this.withdraw(reservation, true);
  }

  #list(reservation: RemoteReservation): void {
    if (this.#byTicket.get(reservation.ticket) !== reservation) return;
    this.#relay.index.add(reservation);
    this.#relay.calls.match(reservation.namespace, reservation.peer);
  }
}

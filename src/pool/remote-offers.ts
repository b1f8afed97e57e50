import type { Clock } from '../base/clock.js';
import type { FarEnd, Offer, RemoteOffer } from '../relay/ports.js';
import type { Relay } from '../relay/relay.js';
import type { Pair } from '../wire/message-types.js';
import { plainOffer } from './facts.js';

/** An offer that could not be taken up, and that its member has not withdrawn, is tried again. */
const RETRY_MS = 250;

type Dial = (ticket: number, pair: Pair) => Promise<FarEnd | undefined>;

/** One other member's reservations, as they stand in this member's lines. */
export class RemoteOffers {
  readonly #clock: Clock;
  readonly #relay: Relay;
  readonly #dial: Dial;
  readonly #byTicket = new Map<number, RemoteOffer>();

  constructor(clock: Clock, relay: Relay, dial: Dial) {
    this.#clock = clock;
    this.#relay = relay;
    this.#dial = dial;
  }

  add(fact: Offer): void {
    const offer: RemoteOffer = {
      ...plainOffer(fact),
      dial: async (pair) => {
        const far = await this.#dial(offer.ticket, pair);
        if (!far) this.#clock.after(RETRY_MS, () => this.#list(offer));
        return far;
      },
    };
    const renewed = this.#byTicket.get(offer.ticket);
    if (renewed) this.#relay.lines.remove(renewed);
    this.#byTicket.set(offer.ticket, offer);
    this.#list(offer);
  }

  withdraw(fact: Offer, free: boolean): void {
    const offer = this.#byTicket.get(fact.ticket);
    this.#byTicket.delete(fact.ticket);
    if (offer) this.#relay.lines.remove(offer);
    this.#relay.lines.expectBack(fact, free);
  }

  /** Their holders may be about to reserve elsewhere, so calls wait as for any that have ended. */
  clear(): void {
    for (const offer of this.#byTicket.values()) this.withdraw(offer, true);
  }

  #list(offer: RemoteOffer): void {
    if (this.#byTicket.get(offer.ticket) !== offer) return;
    this.#relay.lines.add(offer);
    this.#relay.switchboard.putThrough(offer.namespace, offer.peer);
  }
}

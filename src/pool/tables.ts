// Between facts and this member's own tables.
import type { Replica } from '../directory/replica.js';
import type { Relay } from '../relay/relay.js';
import { packed, plainOffer, unpacked, type Fact } from './facts.js';
import type { RemoteOffers } from './remote-offers.js';

export interface Tables {
  readonly replica: Replica;
  readonly relay: Relay;
}

/** `offers` are those of the member that told the fact. */
export function apply(fact: Fact, { replica, relay }: Tables, offers?: RemoteOffers): void {
  switch (fact.type) {
    case 'lease':
    case 'departure':
    case 'binding':
      replica.merge(unpacked(fact));
      break;
    case 'offered':
      offers?.add(fact);
      break;
    case 'withdrawn':
      offers?.withdraw(fact, fact.free);
      break;
    case 'waiting':
      relay.switchboard.noteElsewhere(fact, fact.isWaiting);
      break;
    case 'punched':
      relay.punches.settle(
        fact,
        fact.goSignalMs,
        fact.frame ? Buffer.from(fact.frame, 'base64') : undefined,
      );
  }
}

/** Reservations first, so that calls are routed again before a large directory has crossed. */
export function* factsFor(
  { replica, relay }: Tables,
  missedMs: number,
): Iterable<Fact | undefined> {
  for (const reservation of relay.reservations.all()) {
    const takesCalls = relay.lines
      .offers(reservation.namespace, reservation.peer)
      .includes(reservation);
    yield takesCalls ? { type: 'offered', ...plainOffer(reservation) } : undefined;
  }
  for (const fact of replica.facts(missedMs)) yield fact && packed(fact);
}

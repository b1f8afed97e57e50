import type { Relay } from '../relay/relay.js';
import type { Header } from '../wire/frame.js';
import { encodeMessage } from '../wire/messages.js';
import type { Connection } from './connection.js';
import type { ForwardedCall } from './ports.js';
import { NO_GRANT } from './refusals.js';

/** Bridges a call from another member at once, or declines it; it does its waiting over there. */
export function serveLeg(
  leg: Connection,
  header: Header,
  { pair, ticket }: ForwardedCall,
  relay: Relay,
): void {
  // The other member has counted the caller, so once a leg has proved itself it takes no place here.
  leg.giveUpPlace();
  const offers = relay.lines.offers(pair.namespace, pair.target);
  const reservation = offers.find((offer) => offer.holder && offer.ticket === ticket);
  if (relay.unavailable || !reservation?.holder || reservation.holder.midRequest) {
    leg.send(
      encodeMessage('reservation', { ...NO_GRANT, reason: relay.unavailable ?? 'no-reservation' }),
    );
    leg.close();
  } else if (leg.beginCall(header)) {
    const { maxBytes, maxDurationMs } = reservation;
    // That member may be passing on our last bytes for long after the end, and closes when it is done.
    leg.lingerMs = maxDurationMs;
    leg.send(
      encodeMessage('reservation', {
        ...NO_GRANT,
        accepted: true,
        maxBytes,
        maxDurationMs,
        reason: '',
      }),
    );
    relay.switchboard.bridge(leg, pair, reservation);
  }
}

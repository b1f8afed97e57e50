// A leg carries one call from the member that took it to the member that holds its reservation:
// an encrypted request one way, a RelayReservation back, and from then on the circuit's own bytes.
import type { Address } from '../../net/address.js';
import { shareKeyOf } from '../../net/shares.js';
import { request } from '../../net/transport/exchange.js';
import type { Relay } from '../../relay/relay.js';
import type { Connection } from '../../server/connection.js';
import { NO_GRANT } from '../../server/refusals.js';
import type { KindHandler } from '../../server/requests.js';
import { field } from '../../wire/fields.js';
import { encodePacket, readBody, type Header } from '../../wire/frame.js';
import type { Pair } from '../../wire/message-types.js';
import { decodeMessage, encodeMessage } from '../../wire/messages.js';
import { WireError, tryDecode } from '../../wire/rules.js';
import type { LegActivity } from './leg-activity.js';
import { MessageCipher } from './message-cipher.js';

/** The kind of the frame that opens a leg. No peer uses it. */
export const LEG_KIND = 0xf001;
/** The other member enforces the duration. This end waits a little longer, for the last bytes. */
const DURATION_MARGIN_MS = 1000;

/** It names a single-use reservation and a member id that changes at restart, so a replay opens no circuit. */
export interface LegRequest {
  readonly member: string;
  readonly ticket: number;
  readonly pair: Pair;
  /** The caller's address, which the circuit's limits and traffic are counted against. */
  readonly caller: Address;
}

export class Legs {
  readonly #cipher: MessageCipher<LegRequest>;
  readonly #self: string;
  readonly #activity: LegActivity;

  constructor(secret: Uint8Array, self: string, activity: LegActivity) {
    this.#activity = activity;
    this.#cipher = new MessageCipher(secret, 'pool legs');
    this.#self = self;
  }

  handlerFor(relay: Relay): KindHandler {
    return {
      isAuthentic: (frame) => this.#read(frame) !== undefined,
      serve: (leg, header, frame) => this.#accept(relay, leg, header, frame),
    };
  }

  /** Returns the request, if it decrypts with the pool's key and is addressed to this member. */
  #read(frame: Buffer): LegRequest | undefined {
    const call = this.#cipher.decrypt(readBody(frame).bytes(1));
    return call?.member === this.#self ? call : undefined;
  }

  /** Bridges another member's call at once, or declines it. A declined call waits at that member. */
  #accept(relay: Relay, leg: Connection, header: Header, frame: Buffer): void {
    const call = this.#read(frame);
    if (!call) {
      leg.refuse('denied', header);
      return;
    }
    const { pair, ticket, caller } = call;
    leg.actFor({ address: caller, share: shareKeyOf(caller) });
    const mayBeCalled = relay.index.choose(pair.namespace, pair.target) !== undefined;
    const listed = mayBeCalled ? relay.index.list(pair.namespace, pair.target) : [];
    const reservation = listed.find((each) => each.holder && each.ticket === ticket);
    if (relay.unavailable || !reservation?.holder || reservation.holder.midRequest) {
      const reason = relay.unavailable ?? 'no-reservation';
      leg.send(encodeMessage('reservation', { ...NO_GRANT, reason }));
      leg.close();
    } else if (leg.beginCall(header)) {
      const { maxBytes, maxDurationMs } = reservation;
      const grant = { ...NO_GRANT, accepted: true, maxBytes, maxDurationMs, reason: '' };
      // The other member may take long to pass on our last bytes. It closes the leg when it is done.
      leg.lingerMs = maxDurationMs;
      leg.send(encodeMessage('reservation', grant));
      this.#activity.add(call, leg.account);
      relay.calls.bridge(leg, pair, reservation);
    }
  }

  /** Resolves to the other member's reason if it declines, and rejects if it cannot be asked. */
  async open(route: string, call: LegRequest) {
    const options = { unbuffered: true, timeoutMs: 2000, maxReplyBytes: 1024 };
    const packet = encodePacket(LEG_KIND, [field.bytes(1, this.#cipher.encrypt(call))]);
    const { conn, reply, rest } = await request(route, packet, options);
    const answer = tryDecode(() => decodeMessage(reply));
    const isGrant = !(answer instanceof WireError) && answer?.type === 'reservation';
    if (!isGrant || !answer.body.accepted) conn.stream.destroy();
    if (!isGrant) throw new Error('what answers there is not a member');
    const grant = answer.body;
    if (!grant.accepted) return grant.reason;
    const maxDurationMs = grant.maxDurationMs + DURATION_MARGIN_MS;
    return { conn, early: rest, limits: { ...grant, maxDurationMs, isForwarded: true as const } };
  }
}

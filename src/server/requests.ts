import { formatEndpoint } from '../net/endpoint.js';
import { usableRoute } from '../net/transport/route.js';
import { requestTypeOf, type Refusal, type RequestType } from '../wire/reasons.js';
import type { Directory } from '../directory/directory.js';
import { answerTo, isRequest, peekHeader, readHeader, type Header } from '../wire/frame.js';
import { hexBytes } from '../wire/ids.js';
import { KIND, type Bodies } from '../wire/message-types.js';
import { decodeBody, encodeMessage, typeOfKind } from '../wire/messages.js';
import { WireError, tryDecode } from '../wire/rules.js';
import type { Connection, ConnectionContext, FrameHandler } from './connection.js';
import { chargePayer } from './metering.js';
import type { Quotas } from './quotas.js';
import { refusalPacket } from './refusals.js';

const MAX_PUNCH_BYTES = 4096;
/** A call causes a RelayIncoming and then a new grant for the host. The caller is charged these estimates. */
const INCOMING_BYTES = 200;
const GRANT_BYTES = 200;

/** A small reply to send, the reason for a refusal, or nothing if no more is to be sent. */
type Outcome = Buffer | Refusal | undefined;

export interface RequestContext extends Pick<
  ConnectionContext,
  'clock' | 'settings' | 'activity' | 'relay' | 'replies'
> {
  readonly directory: Directory;
  readonly quotas: Quotas;
}

/** Serves one kind of frame that is not part of the peers' protocol. */
export interface KindHandler {
  /** True if the frame proves that another daemon of this service sent it. */
  isAuthentic(frame: Buffer): boolean;
  /** It must authenticate the sender itself. */
  serve(connection: Connection, header: Header, frame: Buffer): void;
}

/** Decodes each frame, checks the quotas, and passes it to the directory or the relay. */
export class Requests implements FrameHandler {
  readonly handlers = new Map<number, KindHandler>();
  readonly #context: RequestContext;

  constructor(context: RequestContext) {
    this.#context = context;
  }

  serve(peer: Connection, frame: Buffer): void {
    if (this.#context.replies.isFlooding(peer.share)) {
      peer.refuse('quota');
      return;
    }
    const fault = tryDecode(() => this.#decodeAndServe(peer, frame));
    if (fault instanceof WireError) this.refuseUnread(peer, fault.reason, peekHeader(frame));
    if (peer.isOpen) chargePayer(this.#context, peer.account.conn.meter);
  }

  /** Refuses a frame whose body could not be read. It counts against the quota all the same. */
  refuseUnread(peer: Connection, reason: Refusal, header: Header | undefined): void {
    if (header?.kind === KIND.register || header?.kind === KIND.reserve)
      this.#context.quotas.spendRequest(peer.address);
    peer.refuse(reason, header);
  }

  #decodeAndServe(peer: Connection, frame: Buffer): void {
    const header = readHeader(frame);
    const type = requestTypeOf(header);
    if (!type) {
      const handler = this.handlers.get(header.kind);
      if (handler) handler.serve(peer, header, frame);
      else this.#refuseKind(peer, header);
      return;
    }
    const outcome = this.#decide(peer, type, header, frame);
    if (typeof outcome === 'string') {
      peer.refuse(outcome, header);
      return;
    }
    // A call counts as served once its circuit opens.
    if (type !== 'connect') this.#context.activity.servedByType[type]++;
    if (!outcome) return;
    peer.chargeReply(outcome.length);
    peer.send(answerTo(header, outcome));
  }

  #refuseKind(peer: Connection, header: Header): void {
    const reason = typeOfKind(header.kind) ? 'server-kind' : 'unknown-kind';
    const nack = reason === 'unknown-kind' && isRequest(header) && refusalPacket(header, reason);
    const { activity, quotas } = this.#context;
    if (nack && quotas.spendQuery(peer.address) && peer.admitReply(nack.length) === 0) {
      // A newer peer may be finding out what this service can do, so it keeps its connection.
      activity.refused(reason, peer.remote.host);
      peer.send(nack);
    } else {
      peer.refuse(reason, header);
    }
  }

  #decide(peer: Connection, type: RequestType, header: Header, frame: Buffer): Outcome {
    switch (type) {
      case 'register':
        return this.#register(peer, decodeBody(type, frame));
      case 'discover':
        return this.#discover(peer, decodeBody(type, frame), header);
      case 'reserve':
        return this.#reserve(peer, decodeBody(type, frame), header);
      case 'connect':
        return this.#connect(peer, decodeBody(type, frame), header);
      case 'punch':
        return this.#punch(peer, decodeBody(type, frame), frame);
    }
  }

  #register(peer: Connection, signed: Bodies['register']): Outcome {
    const withinQuota = this.#context.quotas.spendRequest(peer.address);
    const admitted = this.#context.directory.admit(signed, peer.remote.host, withinQuota);
    if (typeof admitted === 'string') return admitted;
    return encodeMessage('observed', { peer: admitted.id, route: formatEndpoint(peer.remote) });
  }

  #discover(peer: Connection, query: Bodies['discover'], header: Header): Outcome {
    if (!this.#context.quotas.spendQuery(peer.address)) return 'quota';
    const page = this.#context.directory.page(query.namespace, query.cursor, query.limit);
    const delayMs = peer.admitReply(page.length);
    if (delayMs === 'quota') return delayMs;
    if (delayMs > 0) peer.sendAfter(delayMs, answerTo(header, page));
    else peer.send(answerTo(header, page));
    return undefined;
  }

  #reserve(peer: Connection, { namespace, peer: id }: Bodies['reserve'], header: Header): Outcome {
    const { index, reservations, unavailable } = this.#context.relay;
    // Java peers keep retrying. Count that as queries, so that they still have quota to register.
    if (unavailable) return this.#context.quotas.spendQuery(peer.address) ? unavailable : 'quota';
    const isFree = index.takeFreeReserve(namespace, id, peer.address);
    if (!isFree && !this.#context.quotas.spendRequest(peer.address)) return 'quota';
    if (!this.#context.directory.serves(namespace)) return 'denied';
    const held = peer.reservation;
    if (held && (held.namespace !== namespace || held.peer !== id)) return 'already-reserved';

    const reservation = reservations.grant(peer, namespace, id, held);
    peer.reserved(reservation);
    const advertised = usableRoute(this.#context.settings.advertised_routes, peer.remote.host);
    const grant = encodeMessage('reservation', {
      accepted: true,
      route: formatEndpoint(advertised ?? peer.local),
      expiresAtMs: reservation.expiresAtMs,
      maxBytes: reservation.maxBytes,
      maxDurationMs: reservation.maxDurationMs,
      proof: hexBytes(reservation.proof),
      reason: '',
    });
    if (isFree) peer.send(answerTo(header, grant));
    peer.noteOpeningCost(isFree);
    if (!isFree) return grant;
    if (peer.account.conn.transport === 'wss') this.#context.quotas.refundHandshake(peer.share);
    return undefined;
  }

  #connect(peer: Connection, pair: Bodies['connect'], header: Header): Outcome {
    if (!this.#context.quotas.spendQuery(peer.address)) return 'quota';
    const { unavailable } = this.#context.relay;
    if (unavailable) return unavailable;
    if (!this.#context.directory.serves(pair.namespace)) return 'denied';
    peer.chargeReply(INCOMING_BYTES + GRANT_BYTES);
    if (peer.beginCall(header)) peer.trackCall(this.#context.relay.calls.place(peer, pair));
    return undefined;
  }

  #punch(peer: Connection, pair: Bodies['punch'], frame: Buffer): Outcome {
    if (!this.#context.quotas.spendQuery(peer.address)) return 'quota';
    if (frame.length > MAX_PUNCH_BYTES) return 'too-large';
    const { clock, relay } = this.#context;
    const delayMs = peer.admitReply(frame.length);
    if (delayMs === 'quota') return delayMs;
    // A Java host reserves again after a PunchSync.
    peer.chargeReply(GRANT_BYTES);
    if (delayMs === 0) {
      relay.punches.forward(pair, frame);
    } else {
      // The frame is a view of a read buffer, which may be much larger.
      const copy = Buffer.from(frame);
      clock.after(delayMs, () => relay.punches.forward(pair, copy));
    }
    return undefined;
  }
}

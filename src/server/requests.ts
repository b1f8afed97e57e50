import type { Clock } from '../base/clock.js';
import { formatEndpoint, plainEndpoint } from '../base/endpoint.js';
import { Quota } from '../base/quota.js';
import { inRanges } from '../base/ranges.js';
import { REQUEST_TYPES, type Refusal, type RequestType } from '../base/reasons.js';
import type { Directory } from '../directory/directory.js';
import type { Relay } from '../relay/relay.js';
import { answerTo, isRequest, peekHeader, readHeader, type Header } from '../wire/frame.js';
import { hexBytes, isAllowed } from '../wire/ids.js';
import { KIND, type Bodies } from '../wire/message-types.js';
import { decodeBody, encodeMessage, typeOfKind } from '../wire/messages.js';
import { MAX_FRAME_BYTES, WireError, attempt } from '../wire/rules.js';
import type { Connection } from './connection.js';
import { serveLeg } from './legs.js';
import { LEG_KIND, type ServerLimits, type ServerPool, type ServerReporter } from './ports.js';
import { refusalPacket } from './refusals.js';

export const requestTypeOf = ({ kind }: Header): RequestType | undefined =>
  REQUEST_TYPES.find((type) => KIND[type] === kind);

/** What a PunchSync grows by, where its sender left the field out. */
const GO_SIGNAL_FIELD_BYTES = 15;

/** The reply to send, the reason for a refusal, or nothing where a request has no reply. */
type Outcome = Buffer | Refusal | undefined;

export interface RequestParts {
  readonly clock: Clock;
  readonly limits: ServerLimits;
  readonly reporter: ServerReporter;
  readonly directory: Directory;
  readonly relay: Relay;
  readonly pool: ServerPool | undefined;
}

/** Decides what each frame gets. */
export class Requests {
  readonly #parts: RequestParts;
  readonly #requestQuota: Quota;
  readonly #queryQuota: Quota;

  constructor(parts: RequestParts) {
    this.#parts = parts;
    this.#requestQuota = new Quota(parts.clock);
    this.#queryQuota = new Quota(parts.clock);
  }

  get quotaWindows(): number {
    return this.#requestQuota.size + this.#queryQuota.size;
  }

  serve(peer: Connection, frame: Buffer): void {
    const fault = attempt(() => this.#decodeAndServe(peer, frame));
    if (fault instanceof WireError) this.refuseUnread(peer, fault.reason, peekHeader(frame));
  }

  /** Refuses a frame whose body could not be read. It counts against the quota all the same. */
  refuseUnread(peer: Connection, reason: Refusal, header: Header | undefined): void {
    if (header?.kind === KIND.register || header?.kind === KIND.reserve) this.#spendRequest(peer);
    peer.refuse(reason, header);
  }

  #decodeAndServe(peer: Connection, frame: Buffer): void {
    const header = readHeader(frame);
    const type = requestTypeOf(header);
    const { pool, relay } = this.#parts;
    if (pool && header.kind === LEG_KIND) {
      const call = pool.readLeg(frame);
      if (call) serveLeg(peer, header, call, relay);
      else peer.refuse('denied', header);
      return;
    }
    if (!type) {
      this.#refuseKind(peer, header);
      return;
    }
    const outcome = this.#decide(peer, type, header, frame);
    if (typeof outcome === 'string') {
      peer.refuse(outcome, header);
      return;
    }
    // A call counts as served once its circuit opens.
    if (type !== 'connect') this.#parts.reporter.served(type);
    if (outcome) peer.send(answerTo(header, outcome));
  }

  #refuseKind(peer: Connection, header: Header): void {
    const reason = typeOfKind(header.kind) ? 'server-kind' : 'unknown-kind';
    const nack = reason === 'unknown-kind' && isRequest(header) && refusalPacket(header, reason);
    if (nack && this.#spendQuery(peer)) {
      // A newer peer may be finding out what this service can do, so it keeps its connection.
      this.#parts.reporter.refused(reason, peer.remote.host);
      peer.send(nack);
    } else {
      peer.refuse(reason, header);
    }
  }

  #decide(peer: Connection, type: RequestType, header: Header, frame: Buffer): Outcome {
    // The list may have been reloaded since this connection was accepted.
    if (inRanges(this.#parts.limits.denied_addresses, peer.remote.host)) return 'denied';
    switch (type) {
      case 'register':
        return this.#register(peer, decodeBody(type, frame));
      case 'discover':
        return this.#discover(peer, decodeBody(type, frame));
      case 'reserve':
        return this.#reserve(peer, decodeBody(type, frame));
      case 'connect':
        return this.#connect(peer, decodeBody(type, frame), header);
      case 'punch':
        return this.#punch(peer, decodeBody(type, frame), frame);
    }
  }

  #register(peer: Connection, signed: Bodies['register']): Outcome {
    const admitted = this.#parts.directory.admit(
      signed,
      peer.remote.host,
      this.#spendRequest(peer),
    );
    if (typeof admitted === 'string') return admitted;
    return encodeMessage('observed', { peer: admitted.id, route: formatEndpoint(peer.remote) });
  }

  #discover(peer: Connection, { namespace, cursor, limit }: Bodies['discover']): Outcome {
    if (!this.#spendQuery(peer)) return 'quota';
    return this.#parts.directory.page(namespace, cursor, limit);
  }

  #reserve(peer: Connection, { namespace, peer: id }: Bodies['reserve']): Outcome {
    const { lines, reservations, unavailable } = this.#parts.relay;
    // Java peers retry until they are let in, which must not cost them their registrations.
    if (unavailable) return this.#spendQuery(peer) ? unavailable : 'quota';
    const isFree = lines.takeFreeReserve(namespace, id, peer.address);
    if (!isFree && !this.#spendRequest(peer)) return 'quota';
    if (!isAllowed(this.#parts.limits.allowed_network_ids, namespace)) return 'denied';
    const held = peer.reservation;
    if (held && (held.namespace !== namespace || held.peer !== id)) return 'already-reserved';

    const reservation = reservations.grant(peer, namespace, id, held);
    peer.reserved(reservation);
    const [advertised] = this.#parts.limits.advertised_routes;
    return encodeMessage('reservation', {
      accepted: true,
      route: advertised ? plainEndpoint(advertised) : formatEndpoint(peer.local),
      expiresAtMs: reservation.expiresAtMs,
      maxBytes: reservation.maxBytes,
      maxDurationMs: reservation.maxDurationMs,
      proof: hexBytes(reservation.proof),
      reason: '',
    });
  }

  #connect(peer: Connection, pair: Bodies['connect'], header: Header): Outcome {
    if (!this.#spendQuery(peer)) return 'quota';
    const { unavailable } = this.#parts.relay;
    if (unavailable) return unavailable;
    if (!isAllowed(this.#parts.limits.allowed_network_ids, pair.namespace)) return 'denied';
    if (peer.beginCall(header)) peer.waitAs(this.#parts.relay.switchboard.place(peer, pair));
    return undefined;
  }

  #punch(peer: Connection, pair: Bodies['punch'], frame: Buffer): Outcome {
    if (!this.#spendQuery(peer)) return 'quota';
    if (frame.length > MAX_FRAME_BYTES - GO_SIGNAL_FIELD_BYTES) return 'too-large';
    this.#parts.relay.punches.forward(pair, frame);
    return undefined;
  }

  #spendQuery(peer: Connection): boolean {
    const { per_ip_query_quota: limit, refresh_interval_seconds: seconds } = this.#parts.limits;
    return this.#queryQuota.spend(peer.address, limit, seconds * 1000);
  }

  #spendRequest(peer: Connection): boolean {
    const { per_ip_request_quota: limit, refresh_interval_seconds: seconds } = this.#parts.limits;
    return this.#requestQuota.spend(peer.address, limit, seconds * 1000);
  }
}

// What the server needs from the rest of the daemon.
import type { Refusal, RequestType } from '../base/reasons.js';
import type { Pair } from '../wire/message-types.js';

/** Read at each use, so a change to the object takes effect at once. */
export interface ServerLimits {
  readonly advertised_routes: readonly string[];
  readonly denied_addresses: readonly string[];
  readonly proxy_protocol_from: readonly string[];
  readonly allowed_network_ids: readonly string[];
  readonly refresh_interval_seconds: number;
  readonly per_ip_request_quota: number;
  readonly per_ip_query_quota: number;
  readonly max_connections: number;
  readonly max_connections_per_ip: number;
  readonly max_frame_bytes: number;
  readonly request_timeout_seconds: number;
}

export interface ServerReporter {
  served(type: RequestType): void;
  refused(reason: Refusal, ip: string, type?: RequestType): void;
  /** Something went wrong that is not the peer's doing. */
  failed(what: string, error: unknown): void;
}

/** The frame that opens a leg between members of a pool. No peer knows this kind. */
export const LEG_KIND = 0xf001;

/** A call that another member took, for the reservation here that has this ticket. */
export interface ForwardedCall {
  readonly pair: Pair;
  readonly ticket: number;
}

export interface ServerPool {
  /** Undefined unless a member sealed the frame for this daemon. */
  readLeg(frame: Buffer): ForwardedCall | undefined;
}

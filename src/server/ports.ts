// What the server needs from the rest of the daemon.
import type { Refusal, RequestType } from '../base/reasons.js';

/** Read at each use, so a change to the object takes effect at once. */
export interface ServerLimits {
  readonly advertised_routes: readonly string[];
  readonly denied_addresses: readonly string[];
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

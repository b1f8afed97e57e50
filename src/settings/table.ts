// Every setting, declared once. Tests hold the example file and the docs to this table.
import { MAX_FRAME_BYTES } from '../wire/rules.js';
import * as as from './values.js';

export interface Setting<T> {
  readonly parse: as.Parser<T>;
  readonly default: T;
  /** Never printed. */
  readonly secret?: true;
}

const setting = <T>(
  parse: as.Parser<T>,
  fallback: NoInfer<T>,
  traits: Pick<Setting<T>, 'secret'> = {},
): Setting<T> => ({ parse, default: fallback, ...traits });

const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'];

export const TABLE = {
  bind_addr: setting(as.bindAddress, '0.0.0.0:25601'),
  advertised_routes: setting(as.listOf(as.route), []),
  tracker_endpoints: setting(as.listOf(as.endpoint), []),
  identity_file: setting(as.path, 'nodera-rendezvous-identity.bin'),
  log_level: setting(as.oneOf(LOG_LEVELS), 'info'),
  drain_grace_seconds: setting(as.seconds(1), 30),

  registration_ttl_seconds: setting(as.seconds(1), 300),
  refresh_interval_seconds: setting(as.seconds(1), 120),
  clock_skew_seconds: setting(as.seconds(0), 300),
  discover_page_limit: setting(as.count(1), 50),
  max_records_per_namespace: setting(as.count(1), 5000),
  max_namespaces: setting(as.count(1), 10_000),
  max_records: setting(as.count(1), 200_000),

  reservation_ttl_seconds: setting(as.seconds(1), 300),
  reservation_max_bytes: setting(as.count(1), 67_108_864),
  reservation_max_duration_seconds: setting(as.seconds(1), 600),
  circuit_idle_timeout_seconds: setting(as.seconds(1), 60),
  reservation_hmac_key_hex: setting(as.optional(as.hex), '', { secret: true }),
  max_concurrent_circuits: setting(as.count(0), 0),

  per_ip_request_quota: setting(as.count(0), 120),
  max_frame_bytes: setting(as.count(1, MAX_FRAME_BYTES), 262_144),
  request_timeout_seconds: setting(as.seconds(1), 10),

  telemetry_endpoint: setting(as.optional(as.endpoint), ''),
  telemetry_interval_seconds: setting(as.seconds(0), 300),

  update_channel: setting(as.text, ''),
  update_feed_base_url: setting(as.text, ''),
  update_check_interval_seconds: setting(as.seconds(0), 3600),
  update_release_public_key: setting(as.text, ''),
};

export type Key = keyof typeof TABLE;
export type Settings = { readonly [K in Key]: (typeof TABLE)[K]['default'] };

export const KEYS = Object.keys(TABLE) as Key[];
export const isKey = (name: string): name is Key => Object.hasOwn(TABLE, name);

export const ENV_PREFIX = 'NODERA_RENDEZVOUS_';
export const variableOf = (key: Key): string => ENV_PREFIX + key.toUpperCase();

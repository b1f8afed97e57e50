// Every setting, declared once. Tests hold the example file and the docs to this table.
import { MAX_FRAME_BYTES } from '../wire/rules.js';
import * as as from './values.js';

export interface Setting<T> {
  readonly parse: as.Parser<T>;
  readonly default: T;
  /** Never printed. */
  readonly secret?: true;
  /** A reload leaves it as it is. */
  readonly restart?: true;
}

const setting = <T>(
  parse: as.Parser<T>,
  fallback: NoInfer<T>,
  traits: Pick<Setting<T>, 'secret' | 'restart'> = {},
): Setting<T> => ({ parse, default: fallback, ...traits });

const RESTART = { restart: true } as const;
const SECRET = { restart: true, secret: true } as const;
const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'];

export const TABLE = {
  bind_addr: setting(as.bindAddress, '0.0.0.0:25601', RESTART),
  advertised_routes: setting(as.listOf(as.route), []),
  tracker_endpoints: setting(as.listOf(as.endpoint), []),
  identity_file: setting(as.path, 'nodera-rendezvous-identity.bin', RESTART),
  log_level: setting(as.oneOf(LOG_LEVELS), 'info'),
  drain_grace_seconds: setting(as.seconds(1), 30),
  metrics_bind_addr: setting(as.optional(as.bindAddress), '', RESTART),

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
  reservation_hmac_key_hex: setting(as.optional(as.hex), '', SECRET),
  max_concurrent_circuits: setting(as.count(0), 0),

  relay_monthly_bytes: setting(as.count(0), 0),
  relay_bytes_per_second: setting(as.count(0), 0),
  circuit_bytes_per_second: setting(as.count(0), 0),

  denied_addresses: setting(as.listOf(as.range), []),
  allowed_network_ids: setting(as.listOf(as.uuid), []),
  per_ip_request_quota: setting(as.count(0), 120),
  per_ip_query_quota: setting(as.count(0), 6000),
  max_connections: setting(as.count(1), 10_000),
  max_connections_per_ip: setting(as.count(0), 1024),
  max_frame_bytes: setting(as.count(1, MAX_FRAME_BYTES), 262_144),
  request_timeout_seconds: setting(as.seconds(1), 10),

  presence_bind_addr: setting(as.optional(as.bindAddress), '', RESTART),
  max_presence_records: setting(as.count(1), 20_000),
  trusted_proxies: setting(as.listOf(as.range), []),

  pool_url: setting(as.optional(as.storeUrl), '', SECRET),
  pool_secret_hex: setting(as.optional(as.secretHex), '', SECRET),
  pool_route: setting(as.optional(as.route), '', RESTART),
  proxy_protocol_from: setting(as.listOf(as.range), []),

  telemetry_endpoint: setting(as.optional(as.endpoint), '', RESTART),
  telemetry_interval_seconds: setting(as.seconds(0), 300, RESTART),

  update_channel: setting(as.text, '', RESTART),
  update_feed_base_url: setting(as.text, '', RESTART),
  update_check_interval_seconds: setting(as.seconds(0), 3600, RESTART),
  update_release_public_key: setting(as.text, '', RESTART),
};

export type Key = keyof typeof TABLE;
export type Settings = { readonly [K in Key]: (typeof TABLE)[K]['default'] };

export const KEYS = Object.keys(TABLE) as Key[];
export const isKey = (name: string): name is Key => Object.hasOwn(TABLE, name);

export const ENV_PREFIX = 'NODERA_RENDEZVOUS_';
export const variableOf = (key: Key): string => ENV_PREFIX + key.toUpperCase();

import type { DirectorySettings } from '../directory/settings.js';
import { requireEndpoint, type Endpoint } from '../net/endpoint.js';
import type { RelaySettings } from '../relay/settings.js';
import { ACCESS, RESTART, setting, type ValuesOf } from '../settings/schema.js';
import * as units from '../settings/units.js';
import * as as from '../settings/values.js';
import { MAX_FRAME_BYTES } from '../wire/rules.js';

export const SERVER_SETTINGS = {
  bind_addr: setting(as.bindAddresses, '0.0.0.0:25601', RESTART),
  advertised_routes: setting(as.listOf(as.anyRoute), []),
  allowed_addresses: setting(as.listOf(as.range), [], ACCESS),
  denied_addresses: setting(as.listOf(as.range), [], ACCESS),
  proxy_protocol_from: setting(as.listOf(as.range), []),
  websocket_proxies: setting(as.listOf(as.range), []),
  tls_cert_file: setting(as.text, ''),
  tls_key_file: setting(as.text, ''),
  refresh_interval_seconds: setting(units.seconds(1), 120),
  per_ip_request_quota: setting(as.count(0), 120),
  per_ip_query_quota: setting(as.count(0), 6000),
  per_ip_reply_bytes: setting(units.bytes(0), 16_777_216),
  max_connections: setting(as.count(1), 10_000),
  max_connections_per_ip: setting(as.count(0), 1024),
  max_frame_bytes: setting(units.bytes(1, MAX_FRAME_BYTES), 262_144),
  request_timeout_seconds: setting(units.seconds(1), 10),
};

/** The server's own settings, with those of the directory and the relay that it serves. */
export type CoreSettings = ValuesOf<typeof SERVER_SETTINGS> & DirectorySettings & RelaySettings;

export const bindEndpoints = (settings: CoreSettings): Endpoint[] =>
  [settings.bind_addr].flat().map(requireEndpoint);

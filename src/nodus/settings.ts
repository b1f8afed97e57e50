// The settings of nodus-relay. A test checks that the example config matches them.
import { formatEndpoint, parseEndpoint, requireEndpoint } from '../net/endpoint.js';
import { unquoted } from '../settings/layers.js';
import { SettingsError, loadValues, type Inputs, type Loaded } from '../settings/load.js';
import { setting, type Schema, type ValuesOf } from '../settings/schema.js';
import * as units from '../settings/units.js';
import * as as from '../settings/values.js';
import { PUSH_RULES, PUSH_SETTINGS } from './push/settings.js';

export const PROGRAM = 'nodus-relay';
export const MIB = 2 ** 20;
/** The nonce and the tag of an encrypted shard. */
const SHARD_OVERHEAD_BYTES = 28;

/** Normalises an origin to the form that browsers send: lower case, without a trailing slash. */
const origin = as.textAs(
  'an origin without a path, as in https://nodus.example.org',
  (value) =>
    /^[a-z][a-z0-9+.-]*:\/\/[^\s/*?#]+\/?$/i.test(value) && value.toLowerCase().replace(/\/$/, ''),
);

/** The original relay's variable is separated by commas or spaces. */
const origins: as.Parser<readonly string[]> = (raw) =>
  as.listOf(origin)(typeof raw === 'string' ? raw.split(/[\s,]+/).filter(Boolean) : raw);

/** The original relay's variables take 1 and 0 as well. */
const flagOrDigit: as.Parser<boolean> = (raw) => raw === '1' || (raw !== '0' && as.flag(raw));

const address: as.Parser<string> = (raw) => {
  try {
    return as.bindAddress(raw);
  } catch {
    throw new as.InvalidValue(
      'must be an IP address and a port, as in 127.0.0.1:8080 or [::1]:8080',
    );
  }
};

const folder = as.textAs(
  'a path, with any ~ written out',
  (value) => !value.startsWith('~') && value,
);

const SETTINGS = {
  bind_addr: setting(address, '127.0.0.1:8080'),
  data_dir: setting(folder, 'nodus-data'),
  registration: setting(as.oneOf(['first', 'open', 'closed']), 'first'),
  allowed_origins: setting(origins, [], { alias: 'ALLOWED_ORIGINS' }),
  trust_proxy: setting(flagOrDigit, false, { alias: 'TRUST_PROXY' }),
  trusted_proxies: setting(as.listOf(as.range), []),
  cookie_secure: setting(flagOrDigit, true, { alias: 'SESSION_COOKIE_SECURE' }),
  session_max_age_days: setting(as.count(1, 3650), 30, { alias: 'SESSION_MAX_AGE_DAYS' }),
  max_shard_bytes_mb: setting(as.count(1, 256), 32, { alias: 'MAX_SHARD_BYTES_MB' }),
  buffer_ttl_hours: setting(as.count(1), 72, { alias: 'BUFFER_TTL_HOURS' }),
  buffer_quota_bytes: setting(units.bytes(1), 10 * 1024 * MIB),
  max_snapshot_bytes: setting(units.bytes(1), 256 * MIB),
  presence_window_seconds: setting(units.seconds(1), 120),
  ...PUSH_SETTINGS,
  max_connections: setting(as.count(1), 10_000),
  metrics_bind_addr: setting(as.optional(address), ''),
  log_level: setting(as.logLevel, 'info'),
};

export type Settings = ValuesOf<typeof SETTINGS>;

export const SCHEMA: Schema = {
  table: SETTINGS,
  rules: PUSH_RULES,
  envPrefix: 'NODUS_RELAY_',
  // NODUS_RELAY_URL is not a setting: a node or the web app on the same host reads it.
  foreignVariables: /^URL$/,
};

/** `PORT` replaces the port of a `bind_addr` that comes from the default or the file. */
export function loadSettings(inputs: Inputs): Loaded<Settings> {
  const loaded = loadValues(SCHEMA, inputs) as Loaded<Settings>;
  const port = unquoted(inputs.env.PORT);
  if (!port || !['default', inputs.config].includes(loaded.sourceOf('bind_addr'))) return loaded;
  const given = parseEndpoint(`localhost:${port.replace(/^:/, '')}`);
  if (!given) throw new SettingsError(['bind_addr (PORT): must be a port from 0 to 65535']);
  const bind_addr = formatEndpoint({
    ...requireEndpoint(loaded.settings.bind_addr),
    port: given.port,
  });
  return {
    settings: { ...loaded.settings, bind_addr },
    sourceOf: (key) => (key === 'bind_addr' ? 'PORT' : loaded.sourceOf(key)),
  };
}

export const maxShardBytes = (settings: Settings): number =>
  settings.max_shard_bytes_mb * MIB + SHARD_OVERHEAD_BYTES;

export const maxMessageBytes = (settings: Settings): number =>
  (settings.max_shard_bytes_mb + 1) * MIB;

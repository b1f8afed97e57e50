// Gathers every part's settings into one schema. A test checks the example file against it.
import { DIRECTORY_SETTINGS } from '../directory/settings.js';
import { RELAY_SETTINGS } from '../relay/settings.js';
import { SERVER_SETTINGS, type CoreSettings } from '../server/settings.js';
import { SERVICES } from '../services/index.js';
import { loadValues, type Inputs, type Loaded } from '../settings/load.js';
import { RESTART, setting, type Rule, type Schema, type ValuesOf } from '../settings/schema.js';
import { DEFAULT_IDENTITY_FILE } from '../settings/state-location.js';
import * as units from '../settings/units.js';
import * as as from '../settings/values.js';
import { ENV_PREFIX } from '../version.js';

const DAEMON_SETTINGS = {
  identity_file: setting(as.path, DEFAULT_IDENTITY_FILE, RESTART),
  state_dir: setting(as.text, '', RESTART),
  log_level: setting(as.logLevel, 'info'),
  drain_grace_seconds: setting(units.seconds(1), 30),
  max_concurrent_circuits: setting(as.count(0), 0),
};

export type Settings = CoreSettings & ValuesOf<typeof DAEMON_SETTINGS>;

const RECORDS_OUTLAST_A_REFRESH: Rule<Settings> = {
  keys: ['registration_ttl_seconds', 'refresh_interval_seconds'],
  broken: (s) => s.registration_ttl_seconds < s.refresh_interval_seconds,
  problem: 'must not be below refresh_interval_seconds, or records lapse between refreshes',
};

const TLS_FILES_ARE_A_PAIR: Rule<Settings> = {
  keys: ['tls_key_file', 'tls_cert_file'],
  broken: (s) => (s.tls_key_file === '') !== (s.tls_cert_file === ''),
  problem: 'TLS needs both a key and a certificate',
};

export const SCHEMA: Schema = {
  table: {
    ...DAEMON_SETTINGS,
    ...SERVER_SETTINGS,
    ...DIRECTORY_SETTINGS,
    ...RELAY_SETTINGS,
    ...Object.fromEntries(SERVICES.flatMap(({ settings }) => Object.entries(settings))),
  },
  rules: [
    RECORDS_OUTLAST_A_REFRESH,
    TLS_FILES_ARE_A_PAIR,
    ...SERVICES.flatMap(({ rules = [] }) => rules),
  ],
  envPrefix: ENV_PREFIX,
  // The Java peer's own variables share the prefix.
  foreignVariables: /^(ENDPOINTS|FANOUT|SWEEP_SECONDS)$/,
};

export const loadSettings = (inputs: Inputs) => loadValues(SCHEMA, inputs) as Loaded<Settings>;

import { SECRET, setting, type ValuesOf } from '../settings/schema.js';
import * as units from '../settings/units.js';
import * as as from '../settings/values.js';

export const RELAY_SETTINGS = {
  reservation_ttl_seconds: setting(units.seconds(1), 300),
  reservation_max_bytes: setting(units.bytes(1), 67_108_864),
  reservation_max_duration_seconds: setting(units.seconds(1), 600),
  circuit_idle_timeout_seconds: setting(units.seconds(1), 60),
  reservation_hmac_key_hex: setting(as.optional(as.hex), '', SECRET),
  relay_monthly_bytes: setting(units.bytes(0), 0),
  budget_reset_day: setting(as.count(1, 31), 1),
  budget_counts: setting(as.oneOf(['outgoing', 'both']), 'outgoing'),
  budget_pacing: setting(as.flag, true),
  relay_bytes_per_second: setting(units.bytesPerSecond, 0),
  circuit_bytes_per_second: setting(units.bytesPerSecond, 0),
};

export type RelaySettings = ValuesOf<typeof RELAY_SETTINGS>;

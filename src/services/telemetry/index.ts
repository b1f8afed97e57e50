import { RESTART, setting } from '../../settings/schema.js';
import * as units from '../../settings/units.js';
import * as as from '../../settings/values.js';
import type { ServiceDefinition } from '../service.js';

const SETTINGS = {
  telemetry_endpoint: setting(as.optional(as.endpoint), '', RESTART),
  telemetry_interval_seconds: setting(units.seconds(0), 300, RESTART),
};

/** Sends counters to a collector, if the operator opts in. */
export const telemetry: ServiceDefinition<typeof SETTINGS> = {
  settings: SETTINGS,
  enabled: (settings) => settings.telemetry_endpoint !== '',
  async start(host, settings) {
    const { Telemetry } = await import('./telemetry.js');
    return new Telemetry(host, settings.telemetry_endpoint, settings.telemetry_interval_seconds);
  },
};

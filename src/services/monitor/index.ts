import { RESTART, setting } from '../../settings/schema.js';
import * as as from '../../settings/values.js';
import type { ServiceDefinition } from '../service.js';

const SETTINGS = { metrics_bind_addr: setting(as.optional(as.bindAddress), '', RESTART) };

/** Serves the status page, the metrics and the health checks. */
export const monitor: ServiceDefinition<typeof SETTINGS> = {
  settings: SETTINGS,
  enabled: (settings) => settings.metrics_bind_addr !== '',
  async start(host, settings) {
    const { startMonitor } = await import('./monitor.js');
    return startMonitor(host, settings.metrics_bind_addr);
  },
};

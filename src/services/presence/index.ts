import type { ServiceDefinition } from '../service.js';
import { MAX_CONNECTIONS, SETTINGS } from './settings.js';

/** Serves the presence directory over HTTP. */
export const presence: ServiceDefinition<typeof SETTINGS> = {
  settings: SETTINGS,
  descriptors: { fixed: MAX_CONNECTIONS },
  enabled: (settings) => settings.presence_bind_addr !== '',
  start: async (host, settings) => (await import('./presence.js')).startPresence(host, settings),
};

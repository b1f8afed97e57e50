import type { ServiceDefinition } from '../service.js';
import { RULES, SETTINGS } from './settings.js';

/** Announces the daemon to trackers, and learns of other relays from them. */
export const trackers: ServiceDefinition<typeof SETTINGS> = {
  settings: SETTINGS,
  rules: RULES,
  // It runs with an empty list too, because a reload can add a tracker.
  enabled: () => true,
  start: async (host, settings) => new (await import('./trackers.js')).Trackers(host, settings),
};

import type { ServiceDefinition } from '../service.js';
import { RULES, SETTINGS } from './settings.js';

/** Replaces the single-file build with newer signed releases. */
export const update: ServiceDefinition<typeof SETTINGS> = {
  settings: SETTINGS,
  rules: RULES,
  // It stops last, so the new file is installed only once everything else has stopped.
  startsEarly: true,
  enabled: (settings) => settings.update_channel !== '',
  start: async (host, settings) => (await import('./updater.js')).startUpdater(host, settings),
};

import type { ServiceDefinition } from '../service.js';
import { RULES, SETTINGS } from './settings.js';

/** Makes daemons that share a Valkey or Redis server act as one. */
export const pool: ServiceDefinition<typeof SETTINGS> = {
  settings: SETTINGS,
  rules: RULES,
  startsEarly: true,
  // Any call may need a second socket, to the member that holds its reservation.
  descriptors: { perConnection: 1 },
  enabled: (settings) => settings.pool_url !== '',
  start: async (host, settings) => new (await import('./pool.js')).Pool(host, settings).join(),
};

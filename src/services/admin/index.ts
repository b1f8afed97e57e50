import type { ServiceDefinition } from '../service.js';

/** Answers the `admin` command on a Unix socket, and keeps the bans. */
export const admin: ServiceDefinition = {
  settings: {},
  // Bans must hold from the first connection, and `admin status` must answer during a drain.
  startsEarly: true,
  enabled: () => true,
  start: async (host, settings) => (await import('./admin.js')).startAdmin(host, settings),
};

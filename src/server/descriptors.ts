import { readIfPresent } from '../base/files.js';
import type { Settings } from '../settings/table.js';

/** For Node itself, state files, trackers, name look-ups and the monitor's clients. */
const SPARE_DESCRIPTORS = 96;
export const MAX_PRESENCE_CONNECTIONS = 1024;

/** How many descriptors are left for peers. Node has already raised its limit as far as it may. */
export async function descriptorsForPeers(settings: Settings): Promise<number> {
  const limits = await readIfPresent('/proc/self/limits');
  const limit = Number(/^Max open files +(\d+)/m.exec(String(limits))?.[1] ?? Infinity);
  const spare = SPARE_DESCRIPTORS + (settings.presence_bind_addr ? MAX_PRESENCE_CONNECTIONS : 0);
  // In a pool, any connection may need a leg to another member.
  return Math.floor(Math.max(limit - spare, limit / 4) / (settings.pool_url ? 2 : 1));
}

import { readIfPresent } from '../base/files.js';

/** For Node itself, state files, trackers, name look-ups and the monitor's clients. */
const SPARE_DESCRIPTORS = 96;

/** How many descriptors are left for peers. Node has already raised its limit as far as it may. */
export async function descriptorsForPeers(): Promise<number> {
  const limits = await readIfPresent('/proc/self/limits');
  const limit = Number(/^Max open files +(\d+)/m.exec(String(limits))?.[1] ?? Infinity);
  return Math.max(limit - SPARE_DESCRIPTORS, Math.floor(limit / 4));
}

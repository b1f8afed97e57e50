import type { ServiceDefinition } from '../services/service.js';
import { readIfPresent } from '../util/files.js';

/** Set aside for Node itself, state files, outgoing connections and name look-ups. */
const SPARE_DESCRIPTORS = 96;

/** Returns how many connections fit the descriptor limit, which Node has raised as far as it may. */
export async function connectionsThatFit(services: readonly ServiceDefinition[]): Promise<number> {
  const limits = await readIfPresent('/proc/self/limits');
  const limit = Number(/^Max open files +(\d+)/m.exec(String(limits))?.[1] ?? Infinity);
  let spare = SPARE_DESCRIPTORS;
  let perConnection = 1;
  for (const { descriptors } of services) {
    spare += descriptors?.fixed ?? 0;
    perConnection += descriptors?.perConnection ?? 0;
  }
  return Math.floor(Math.max(limit - spare, limit / 4) / perConnection);
}

import { MAX_WAITING_BYTES } from '../net/memory/guard.js';
import type { Logger } from '../util/log.js';
import { FULL_MEMORY_BYTES, MEMORY_BYTES } from '../util/memory-limit.js';
import type { Settings } from './settings.js';

const inMiB = (bytes: number): number => Math.floor(bytes / 2 ** 20);

/** A small machine is nothing to cure, so this is a line in the log and not a problem. */
export function reportMemoryLimit(log: Logger, { max_records }: Settings): void {
  if (MEMORY_BYTES >= FULL_MEMORY_BYTES) return;
  log.info(
    { memoryMiB: inMiB(MEMORY_BYTES), waitingMiB: inMiB(MAX_WAITING_BYTES), max_records },
    'the memory ceilings are lowered, since this machine or its cgroup has less than 1 GiB',
  );
}

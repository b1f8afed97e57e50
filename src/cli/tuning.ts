// V8 flags that change the daemon's costs, never its results. V8 reads both at each collection, so
// they are safe to set while it runs. docs/architecture.md says how the gains were measured.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';

/** V8 collects dead read buffers once about this much has built up. */
const READ_GARBAGE_BYTES = 32 * 1024 * 1024;
const LEAST_GROWTH_PERCENT = 70;

/** Call it once the daemon is loaded, by when V8's young generation has reached a useful size. */
export function tuneMemory(): void {
  // Sockets survive scavenges, so V8 would grow its young space to 48 MiB. Preventing that takes
  // the memory per reservation from 9.8 to 5.7 KiB.
  setFlagsFromString('--semi-space-growth-factor=1');
  setHeapGrowth();
  setInterval(setHeapGrowth, 1000).unref();
}

/**
 * Dead read buffers count toward the next full collection, so a heap with little headroom is marked
 * many times a second. Without this flag, 16 KiB messages cost 40% more CPU at 3000 records.
 */
function setHeapGrowth(): void {
  const percent = Math.ceil((150 * READ_GARBAGE_BYTES) / getHeapStatistics().used_heap_size);
  setFlagsFromString(`--heap-growing-percent=${Math.max(percent, LEAST_GROWTH_PERCENT)}`);
}

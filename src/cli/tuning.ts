// Process-wide memory settings. They change costs, never results; docs/performance.md has more.
// V8 reads both of these flags afresh at each collection, so they are safe to set while it runs.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';

/** Reads too small to free by hand are collected once this much has built up. */
const READ_GARBAGE_BYTES = 32 * 1024 * 1024;
const LEAST_GROWTH_PERCENT = 70;

/** Call it once the daemon is loaded, by when V8's young generation has reached a useful size. */
export function tuneMemory(): void {
  // Sockets outlive scavenges, and V8 would answer that by growing its young space to 48 MiB.
  setFlagsFromString('--semi-space-growth-factor=1');
  setHeapGrowth();
  setInterval(setHeapGrowth, 1000).unref();
}

/**
 * Dead reads count toward the next full collection. With less headroom than they take, relaying
 * marks the whole heap many times a second; with V8's own factor, a large heap grows fourfold.
 */
function setHeapGrowth(): void {
  const percent = Math.ceil((150 * READ_GARBAGE_BYTES) / getHeapStatistics().used_heap_size);
  setFlagsFromString(`--heap-growing-percent=${Math.max(percent, LEAST_GROWTH_PERCENT)}`);
}

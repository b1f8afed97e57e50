// Adjustments to V8 that change the daemon's costs, never its results. V8 reads both flags at each
// collection, so they are safe to set while it runs. docs/architecture.md says how gains are measured.
import { Socket } from 'node:net';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { fitBytes } from '../util/memory-limit.js';

/** V8 collects dead read buffers once about this much has built up. */
const READ_GARBAGE_BYTES = 32 * 1024 * 1024;
/** A heap may grow by this share before it is collected, but not by more than the limit below. */
const GROWTH = 0.7;
const MAX_HEADROOM_BYTES = fitBytes(80 * 1024 * 1024);
const MIN_HEADROOM_BYTES = fitBytes(1.5 * READ_GARBAGE_BYTES);

/** Call it once the daemon is loaded, by when V8's young generation has reached a useful size. */
export function tuneMemory(): void {
  // Sockets survive scavenges, so V8 would grow its young space to 48 MiB. Preventing that takes
  // the memory per reservation from 9.8 to 5.7 KiB.
  setFlagsFromString('--semi-space-growth-factor=1');
  setHeapGrowth();
  setInterval(setHeapGrowth, 1000).unref();
  shareSocketOptionShapes();
}

/**
 * Node's Socket constructor copies its options with a spread, and then adds to the copy. While V8 has
 * seen only a few shapes of options there, it makes new hidden classes for each copy: 2 KB a connection
 * that only a full collection frees. Once it has seen many, it shares them, and a discovery costs 13% less.
 */
function shareSocketOptionShapes(): void {
  for (let i = 0; i < 32; i++) new Socket({ [`unused${i}`]: true }).destroy();
}

/**
 * Dead read buffers count toward the next full collection, so a heap with little headroom is collected
 * many times a second. Without this flag, 16 KiB messages cost 40% more CPU at 3000 records.
 */
function setHeapGrowth(): void {
  const usedBytes = getHeapStatistics().used_heap_size;
  const headroomBytes = Math.max(
    MIN_HEADROOM_BYTES,
    Math.min(GROWTH * usedBytes, MAX_HEADROOM_BYTES),
  );
  setFlagsFromString(`--heap-growing-percent=${Math.ceil((100 * headroomBytes) / usedBytes)}`);
}

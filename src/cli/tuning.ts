// Process-wide memory settings. They change costs, never results; docs/performance.md has more.
import { setFlagsFromString } from 'node:v8';

/** Call it once the daemon is loaded, by when V8's young generation has reached a useful size. */
export function tuneMemory(): void {
  // V8 reads both of these afresh at each collection, so they are safe to set while it runs.
  // Sockets outlive scavenges, and V8 would answer that by growing its young space to 48 MiB.
  setFlagsFromString('--semi-space-growth-factor=1');
  // By default the heap may reach four times its live size between collections.
  setFlagsFromString('--heap-growing-percent=30');

  // Node allocates 64 KiB for each read and frees 32 MiB of those at a time, which glibc hands back
  // to the kernel only to fault it in again. Once it has seen a block this large freed, it keeps
  // twice as much for reuse (the dynamic mmap threshold, in mallopt(3)). The block is never touched.
  Buffer.allocUnsafeSlow(31 * 1024 * 1024);
}

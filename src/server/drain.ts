import { waitUntil, type Clock } from '../base/clock.js';
import type { Relay } from '../relay/relay.js';
import type { Server } from './server.js';

/** Time for peers to read the end of their circuits: exiting under them could reset what is left. */
const LAST_READS_MS = 3000;

/** Waits for the circuits to end, cuts those that outlast `graceMs`, and lets the last bytes out. */
export async function outwaitCircuits(
  clock: Clock,
  { circuits }: Relay,
  server: Server,
  graceMs: number,
): Promise<void> {
  await waitUntil(clock, graceMs, () => circuits.size === 0);
  circuits.endAll('drain-timeout');
  await waitUntil(
    clock,
    LAST_READS_MS,
    () => circuits.openLegs === 0 && server.sizes.requestBufferBytes === 0,
  );
}

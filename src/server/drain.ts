import { waitUntil, type Clock } from '../base/clock.js';
import { LINGER_MS } from '../base/linger.js';
import type { Relay } from '../relay/relay.js';
import type { Server } from './server.js';

/** Time for the peers of a cut circuit to read its end; exiting under them could reset it. */
const CUT_NOTICE_MS = 1000;

/** Waits for the circuits to end, cuts those that outlast `graceMs`, and lets the last bytes out. */
export async function outwaitCircuits(
  clock: Clock,
  { circuits }: Relay,
  server: Server,
  graceMs: number,
): Promise<void> {
  if (!(await waitUntil(clock, graceMs, () => circuits.size === 0))) {
    circuits.endAll('drain-timeout');
    await waitUntil(clock, CUT_NOTICE_MS, () => server.connections === 0);
  }
  await waitUntil(clock, LINGER_MS, () => server.flushed);
}

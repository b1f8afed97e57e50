// What the share and join commands have in common.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseFlag } from '../../settings/load.js';
import { seconds } from '../../settings/units.js';
import { causeOf } from '../../tunnel/causes.js';
import type { Observer, TunnelOptions } from '../../tunnel/events.js';
import { DAY_MS, systemClock } from '../../util/clock.js';
import { StartError } from '../../util/errors.js';
import { printable } from '../../util/text.js';
import { wayOptionsOf } from '../proxy.js';
import { tuneMemory } from '../tuning.js';

/** The other end gets this long to hear that this one is leaving. */
const FAREWELL_MS = 100;
const CLOSE_MS = 2000;
const MAX_HOLD_DAYS = 24;

export interface CommonFlags {
  readonly direct: boolean;
  readonly proxy?: string;
  readonly wait?: true;
  readonly hold: string;
}

export function tunnelOptionsOf(flags: CommonFlags, observer: Observer): TunnelOptions {
  const holdMs = 1000 * parseFlag('--hold', seconds(1), flags.hold);
  if (holdMs > MAX_HOLD_DAYS * DAY_MS)
    throw new StartError(`--hold must be ${MAX_HOLD_DAYS} days at most`);
  const ways = wayOptionsOf(flags.proxy);
  return {
    clock: systemClock,
    observer,
    direct: flags.direct,
    ways,
    holdMs,
    waits: flags.wait === true,
  };
}

/** Returns a handler that rethrows a failure as one that says `what` failed, and why. */
export const explained =
  (what: string) =>
  (error: unknown): never => {
    const { causes } = error as { causes?: string[] };
    const lines = causes ? [`${what}:`, ...causes] : [`${what}: ${causeOf(error)}`];
    throw new StartError(lines.map(printable).join('\n  '));
  };

/** Runs a tunnel until `work` is over or a signal comes, and then closes it. */
export async function runUntil(
  stopped: Promise<void>,
  work: Promise<void>,
  close: () => Promise<unknown>,
): Promise<number> {
  tuneMemory();
  try {
    await Promise.race([stopped, work]);
    return 0;
  } finally {
    await Promise.all([Promise.race([close(), sleep(CLOSE_MS)]), sleep(FAREWELL_MS)]);
  }
}

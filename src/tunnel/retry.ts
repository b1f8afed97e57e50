import { backoffMs } from '../util/backoff.js';
import { pause } from '../util/clock.js';
import { causeOf, isShutOut } from './causes.js';
import type { TunnelOptions } from './events.js';

const RETRY = { firstMs: 250, longestMs: 4000 };

/** Tries `work` until it succeeds, and says each new cause of failure after `waitingFor`. A refused invite ends the tries. */
export async function keepTrying<T>(
  { clock, observer }: Pick<TunnelOptions, 'clock' | 'observer'>,
  waitingFor: string,
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T> {
  for (let failures = 1, lastCause = ''; ; failures++) {
    signal.throwIfAborted();
    try {
      return await work();
    } catch (error) {
      if (isShutOut(error)) throw error;
      if (causeOf(error) !== lastCause)
        observer.notice(`waiting for ${waitingFor}: ${causeOf(error)}`);
      lastCause = causeOf(error);
    }
    await pause(clock, backoffMs(RETRY, failures), signal);
  }
}

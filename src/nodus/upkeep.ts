// The relay's periodic jobs.
import { setImmediate } from 'node:timers/promises';
import { HOUR_MS, MINUTE_MS, every, type Timer } from '../util/clock.js';
import type { Context } from './context.js';
import { hasDatabase } from './store/data-folder.js';
import { eraseUnwanted, releaseRevokedNodes, sweepBuffer, sweepTombstones } from './sweeps.js';

const ANNOUNCEMENT_MS = 30 * MINUTE_MS;

/** Runs each job now, and then at its interval. A job that is still running is not started again. */
export function startUpkeep(context: Context): Timer {
  const { clock, activity, db, hub, peers, catalogs, accounts, settings } = context;
  const stopped = new AbortController();

  function schedule(name: string, intervalMs: number, job: () => unknown): Timer {
    let isRunning = false;
    const run = async (): Promise<void> => {
      if (isRunning) return;
      isRunning = true;
      try {
        const result = job();
        if (result instanceof Promise) await result;
      } catch (error) {
        activity.failed(name, error);
      }
      isRunning = false;
    };
    void run();
    return every(clock, intervalMs, () => void run());
  }

  const forEachAccount = (job: typeof sweepBuffer) => async (): Promise<void> => {
    for (const accountId of accounts.ids()) {
      if (stopped.signal.aborted) return;
      await job(context, accountId);
      await setImmediate();
    }
  };

  const timers = [
    schedule('sockets', 1000, () => {
      for (const socket of hub.sockets) socket.checkDeadlines(clock.monotonicMs());
    }),
    schedule('expiry', MINUTE_MS, () => {
      hub.closeAllRevoked();
      catalogs.lapseAnnouncements(clock.wallMs() - ANNOUNCEMENT_MS);
    }),
    schedule('heartbeats', 10_000, () => peers.saveSightings()),
    schedule('health', 1000, () => {
      // SQLite goes on writing to a file that has been deleted.
      if (db.state !== 'damaged' && !hasDatabase(settings.data_dir)) {
        db.state = 'damaged';
        activity.log.error('relay.db is gone: stop the relay, and restore a backup');
      }
      db.retryIfFailing();
    }),
    schedule('erase', 1000, () => eraseUnwanted(context, stopped.signal)),
    schedule('revoked nodes', 30 * MINUTE_MS, forEachAccount(releaseRevokedNodes)),
    schedule('buffer sweep', 30 * MINUTE_MS, forEachAccount(sweepBuffer)),
    schedule('tombstone sweep', HOUR_MS, forEachAccount(sweepTombstones)),
  ];
  return {
    cancel() {
      stopped.abort();
      for (const timer of timers) timer.cancel();
    },
  };
}

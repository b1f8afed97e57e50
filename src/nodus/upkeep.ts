// All that the relay does by the clock.
import { setImmediate } from 'node:timers/promises';
import { HOUR_MS, MINUTE_MS, every, type Timer } from '../util/clock.js';
import type { Context } from './context.js';
import type { Catalog } from './store/catalogs.js';
import { finishIfDue } from './sync/purges.js';

const ANNOUNCEMENT_MS = 30 * MINUTE_MS;

/** Visits each account's rows a page at a time, a transaction each. A rebuild ends that account's visit. */
async function sweep<Row>(
  { accounts, catalogs }: Context,
  pagesOf: (catalog: Catalog) => Iterable<Row[]>,
  visit: (catalog: Catalog, row: Row) => void,
): Promise<void> {
  for (const accountId of accounts.ids()) {
    const swept = catalogs.live(accountId);
    for (const page of pagesOf(swept)) {
      await catalogs.write(accountId, (catalog) => {
        if (catalog.id === swept.id) for (const row of page) visit(catalog, row);
      });
      await setImmediate();
    }
  }
}

/** Drops old copies of shards that a node stores. A shard's only copy is kept. */
function sweepBuffer(context: Context): Promise<void> {
  const { clock, peers, offers, settings } = context;
  const beforeMs = clock.wallMs() - settings.buffer_ttl_hours * HOUR_MS;
  function* pagesOf({ accountId, locations }: Catalog) {
    for (const { id } of peers.list(accountId, 'node')) yield* locations.bufferedPagesFor(id);
  }
  return sweep(context, pagesOf, ({ locations }, { buffer_id, created_at }) => {
    const shard = created_at <= beforeMs && locations.bufferedAs(buffer_id);
    if (
      shard &&
      !offers.isReceiving(shard.node_id, buffer_id) &&
      locations.storing(shard.hash).length > 0
    )
      locations.unbuffer(shard, 'RELAY_CLEANUP', clock.wallMs());
  });
}

const sweepTombstones = (context: Context): Promise<void> =>
  sweep(
    context,
    ({ tombstones }) => tombstones.newestFirst(),
    (catalog, tombstone) => finishIfDue(context.peers, catalog, tombstone, context.clock.wallMs()),
  );

/** Runs each job now, and then at its interval. A job that is still running is not started again. */
export function startUpkeep(context: Context): Timer {
  const { clock, activity, db, hub, peers, catalogs, files } = context;
  let isStopped = false;
  let seenVersion = 0;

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

  const timers = [
    schedule('sockets', 1000, () => {
      for (const socket of hub.sockets) socket.checkDeadlines(clock.monotonicMs());
    }),
    schedule('logins', 1000, () => {
      // It changes when another process writes, as `reset-password` does.
      const version = db.number('PRAGMA data_version');
      if (version !== seenVersion) hub.closeAllRevoked();
      seenVersion = version;
    }),
    schedule('expiry', MINUTE_MS, () => {
      hub.closeAllRevoked();
      catalogs.lapseAnnouncements(clock.wallMs() - ANNOUNCEMENT_MS);
    }),
    schedule('heartbeats', 10_000, () => peers.saveSightings()),
    schedule('health', 1000, () => db.retryIfFailing()),
    schedule('remove', 1000, () => files.remove()),
    schedule('erase', 1000, async () => {
      while (!isStopped && catalogs.eraseSome()) await setImmediate();
    }),
    schedule('buffer sweep', 30 * MINUTE_MS, () => sweepBuffer(context)),
    schedule('tombstone sweep', HOUR_MS, () => sweepTombstones(context)),
  ];
  return {
    cancel() {
      isStopped = true;
      for (const timer of timers) timer.cancel();
    },
  };
}

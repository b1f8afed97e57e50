// The jobs that go through many rows. Each takes a page at a time, so that requests are served in between.
import { setImmediate } from 'node:timers/promises';
import { HOUR_MS } from '../util/clock.js';
import type { Context } from './context.js';
import type { Catalog } from './store/catalogs.js';
import type { BufferedShard } from './store/locations.js';
import { finishIfDue } from './sync/purges.js';

/** Visits one account's rows, with a transaction for each page. A rebuild or the account's deletion ends the visit. */
async function sweep<Row>(
  { accounts, catalogs }: Context,
  accountId: string,
  pagesOf: (catalog: Catalog) => Iterable<Row[]>,
  visit: (catalog: Catalog, row: Row) => void,
): Promise<void> {
  if (!accounts.find(accountId)) return;
  const swept = catalogs.live(accountId);
  for (const page of pagesOf(swept)) {
    await catalogs.write(accountId, (catalog) => {
      if (catalog.id === swept.id) for (const row of page) visit(catalog, row);
    });
    await setImmediate();
    if (!accounts.find(accountId)) return;
  }
}

/** Drops old copies of shards that a node stores. A shard's only copy is kept. */
export function sweepBuffer(context: Context, accountId: string): Promise<void> {
  const { clock, peers, offers, settings } = context;
  const beforeMs = clock.wallMs() - settings.buffer_ttl_hours * HOUR_MS;
  return sweep(
    context,
    accountId,
    ({ locations }) => locations.bufferedPagesFor(peers.list(accountId, 'node')),
    ({ locations }, { buffer_id, created_at, node_id, hash }) => {
      const isSpare =
        created_at <= beforeMs &&
        !offers.isReceiving(node_id, buffer_id) &&
        locations.isHashStored(hash);
      const shard = isSpare && locations.bufferedAs(buffer_id);
      if (shard) locations.unbuffer(shard, clock.wallMs());
    },
  );
}

/** Erases the deleted items that are due: of all tombstones, or only of those whose purge has begun. */
export const sweepTombstones = (
  context: Context,
  accountId: string,
  which: 'all' | 'purging' = 'all',
): Promise<void> =>
  sweep(
    context,
    accountId,
    ({ tombstones }) => (which === 'all' ? tombstones.newestFirst() : tombstones.beingPurged()),
    (catalog, tombstone) => finishIfDue(context.peers, catalog, tombstone, context.clock.wallMs()),
  );

/** Readdresses a revoked node's buffered shard to the primary. It waits while the primary has another upload there. */
function handOver({ peers, clock }: Context, catalog: Catalog, { buffer_id }: BufferedShard): void {
  const { locations, accountId } = catalog;
  const [shard, primary] = [locations.bufferedAs(buffer_id), peers.primaryOf(accountId)];
  if (!shard || !primary || peers.findActive(accountId, 'node', shard.node_id)) return;
  const moved = { ...shard, node_id: primary.id };
  const occupant = locations.find(moved);
  const isOccupied = occupant?.status === 'NODE_STORED' || occupant?.status === 'RELAY_BUFFERED';
  const isDuplicate = isOccupied && occupant.hash === shard.hash;
  if (occupant?.buffer_id && !isDuplicate) return;
  locations.unbuffer(shard, clock.wallMs());
  if (!isDuplicate) locations.buffer(moved, clock.wallMs());
}

/**
 * Gives the primary the shards that waited for revoked nodes, and ends the purges that waited for them.
 * It never rejects. What a crash, a fault or a rebuild leaves undone is done at the next sweep.
 */
export async function releaseRevokedNodes(context: Context, accountId: string): Promise<void> {
  const { peers, offers, activity } = context;
  try {
    const revoked = peers.list(accountId, 'node').filter(({ revoked_at }) => revoked_at !== null);
    if (revoked.length === 0) return;
    await sweep(
      context,
      accountId,
      ({ locations }) => locations.bufferedPagesFor(revoked),
      (catalog, shard) => handOver(context, catalog, shard),
    );
    const primary = peers.primaryOf(accountId);
    if (primary) offers.offerNew(primary);
    await sweepTombstones(context, accountId, 'purging');
  } catch (error) {
    activity.failed('revoked nodes', error);
  }
}

/** Erases replaced catalogs, and the remaining rows of deleted accounts. */
export async function eraseUnwanted(
  { catalogs, accounts }: Context,
  signal?: AbortSignal,
): Promise<void> {
  while (!signal?.aborted && (catalogs.eraseSome() || accounts.eraseSome())) await setImmediate();
}

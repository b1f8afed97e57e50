// The changes to a catalog that a device asks for by HTTP, and not by an event.
import { z } from 'zod';
import { loggedIn, type Routes } from '../http/route.js';
import { HttpError, parseRequest } from '../protocol/errors.js';
import { entity as entityInPath, formatTime, id, int } from '../protocol/fields.js';
import { rebuildReason } from '../protocol/messages.js';
import { fileOf } from '../store/items.js';
import { announceChange, applyOwnEvent } from '../sync/batches.js';
import { finishIfDue, holdersOf, yetToPurge } from '../sync/purges.js';

const resolution = z.object({ keep_version: int.nullish() });
const rebuild = z.object({ reason: rebuildReason.nullish() });

export const CHANGE_ROUTES: Routes = {
  'POST /tombstones/:entity_type/:entity_id/restore': loggedIn(
    async ({ context, accountId, params }) => {
      const { catalogs, peers, hub, clock } = context;
      const entity = parseRequest(entityInPath, params);
      const restored = await catalogs.write(accountId, (catalog) => {
        const tombstone = catalog.tombstones.find(entity);
        if (!tombstone) return undefined;
        if (tombstone.purge_requested_at !== null) throw new HttpError(409, 'its purge has begun');
        // The event reaches the nodes that are offline, or have not pulled the delete yet.
        const eventId = applyOwnEvent(catalog, 'TOMBSTONE_REMOVED', entity, clock.wallMs());
        return { eventId, holders: holdersOf(peers, catalog, entity) };
      });
      if (restored) {
        for (const holder of restored.holders)
          hub.socketOf(accountId, holder)?.send('restore_tombstone', entity);
        announceChange(context, accountId, [restored.eventId], 'system');
      }
      return [204];
    },
  ),

  'DELETE /tombstones/:entity_type/:entity_id': loggedIn(async ({ context, accountId, params }) => {
    const { catalogs, peers, hub, clock } = context;
    const entity = parseRequest(entityInPath, params);
    const purging = await catalogs.write(accountId, (catalog) => {
      const tombstone = catalog.tombstones.find(entity);
      if (!tombstone) throw new HttpError(404, 'there is no such tombstone');
      catalog.tombstones.requestPurge(tombstone, clock.wallMs());
      if (finishIfDue(peers, catalog, entity, clock.wallMs())) return undefined;
      return {
        nodes: holdersOf(peers, catalog, entity),
        awaited: yetToPurge(peers, catalog, tombstone),
      };
    });
    if (!purging) return [200, { status: 'purged' }];
    for (const holder of purging.awaited)
      hub.socketOf(accountId, holder)?.send('purge_tombstone', entity);
    return [202, { status: 'purging', nodes: purging.nodes }];
  }),

  'POST /files/:file_id/conflicts/resolve': loggedIn(
    async ({ context, accountId, params, body }) => {
      const file_id = parseRequest(id, params.file_id);
      const keep_version = body(resolution).keep_version ?? undefined;
      const { resolved, eventIds } = await context.catalogs.write(accountId, (catalog) => {
        if (
          keep_version !== undefined &&
          catalog.items.withVersion(file_id, keep_version) === undefined
        )
          throw new HttpError(400, 'the file has no such version');
        const item = catalog.items.find(fileOf(file_id));
        if (item === undefined) return { resolved: 0, eventIds: [] };
        return {
          resolved: catalog.items.countFlagged(item),
          eventIds: [
            applyOwnEvent(
              catalog,
              'CONFLICT_RESOLVED',
              { file_id, keep_version },
              context.clock.wallMs(),
            ),
          ],
        };
      });
      announceChange(context, accountId, eventIds, 'system');
      return [200, { status: 'ok', resolved, preferred_version: keep_version }];
    },
  ),

  'POST /rebuild': loggedIn(({ context, accountId: account_id, body }) => {
    const { peers, hub, clock } = context;
    const reason = body(rebuild).reason ?? 'admin';
    const node_id = peers.primaryOf(account_id)?.id;
    if (!node_id) throw new HttpError(404, 'the account has no active primary node');
    const socket = hub.socketOf(account_id, node_id);
    if (socket) socket.send('rebuild_required', { node_id, reason });
    else peers.queueRebuild(node_id, reason);
    const outcome = socket
      ? { status: 'delivered' }
      : { status: 'queued', queued_at: formatTime(clock.wallMs()) };
    return [202, { account_id, node_id, ...outcome }];
  }),
};

// Purging of deleted items: which nodes hold one, and when the relay may erase it.
import type { Entity } from '../protocol/fields.js';
import type { Catalog } from '../store/catalogs.js';
import type { Peers } from '../store/peers.js';
import { RETENTION_MS, type Tombstone } from '../store/tombstones.js';

export const entityOf = ({ entity_type, entity_id }: Entity): Entity => ({
  entity_type,
  entity_id,
});

export function holdersOf(peers: Peers, catalog: Catalog, entity: Entity): string[] {
  if (entity.entity_type === 'folder')
    return peers.activeNodes(catalog.accountId).map(({ id }) => id);
  const item = catalog.items.find(entity);
  return item === undefined ? [] : catalog.locations.holders(item);
}

/** The holders that have not yet said that they have purged it. */
export function yetToPurge(peers: Peers, catalog: Catalog, tombstone: Tombstone): string[] {
  const done = catalog.tombstones.acksOf(tombstone).filter(({ purged_at }) => purged_at !== null);
  return holdersOf(peers, catalog, tombstone).filter(
    (id) => !done.some(({ node_id }) => node_id === id),
  );
}

/** A device's clock may be wrong, so the time counts from when the relay learned of the delete, if that is later. */
const hasExpired = ({ deleted_at, learned_at }: Tombstone, nowMs: number): boolean =>
  nowMs > Math.max(deleted_at, learned_at) + RETENTION_MS;

/** Erases the item and its tombstone, if all holders have purged it or its time is up. Returns whether it did. */
export function finishIfDue(
  peers: Peers,
  catalog: Catalog,
  entity: Entity,
  nowMs: number,
): boolean {
  const tombstone = catalog.tombstones.find(entity);
  if (!tombstone) return false;
  const isPurged =
    tombstone.purge_requested_at !== null && yetToPurge(peers, catalog, tombstone).length === 0;
  if (!isPurged && !hasExpired(tombstone, nowMs)) return false;
  const item = catalog.items.find(tombstone);
  if (item !== undefined) catalog.items.delete(item);
  catalog.tombstones.remove(tombstone);
  return true;
}

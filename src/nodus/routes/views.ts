// How a catalog is shown. Each list is made a page at a time.
import type { Context } from '../context.js';
import { formatTime, timeOrNull, type EntityType } from '../protocol/fields.js';
import type { Catalog } from '../store/catalogs.js';
import type { Item, ListedLocation, ListedVersion } from '../store/listings.js';
import { RETENTION_MS, type Tombstone } from '../store/tombstones.js';
import { entityOf, holdersOf } from '../sync/purges.js';

const isListed = (item: Item): boolean => !item.is_deleted;

const itemView = (item: Item) => ({
  [`${item.entity_type}_id`]: item.entity_id,
  parent_folder_id: item.parent_folder_id,
  encrypted_name: item.encrypted_name,
  created_at: formatTime(item.created_at),
  updated_at: formatTime(item.updated_at),
});

function versionView(version: ListedVersion): object {
  const { version_number, shard_count, version_hash, conflict_status, conflicted_name } = version;
  return {
    version_number,
    shard_count,
    version_hash,
    conflict_status,
    conflicted_name,
    created_at: formatTime(version.created_at),
  };
}

function locationView({ offers }: Context, location: ListedLocation): object {
  const { version_number, shard_index, node_id, hash, size_bytes, buffer_id } = location;
  const status =
    buffer_id && offers.isReceiving(node_id, buffer_id) ? 'NODE_RECEIVING' : location.status;
  return { version_number, shard_index, node_id, status, hash, size_bytes };
}

export function* filePages(context: Context, { listings }: Catalog): Generator<object[]> {
  for (const page of listings.items('file')) {
    const files = page.filter(isListed);
    const [versions, locations] = [listings.versionsOf(files), listings.locationsOf(files)];
    yield files.map((file) => ({
      ...itemView(file),
      preferred_version: file.preferred_version,
      versions: versions.get(file.id)?.map(versionView),
      locations: locations.get(file.id)?.map((location) => locationView(context, location)),
    }));
  }
}

export function* folderPages({ listings }: Catalog): Generator<object[]> {
  for (const page of listings.items('folder')) yield page.filter(isListed).map(itemView);
}

export function keyViews({ listings }: Catalog, items: readonly Item[]): object[] {
  const envelopes = listings.envelopesOf(items);
  return items.flatMap(({ id, entity_type, entity_id }) =>
    (envelopes.get(id) ?? []).map(({ recipient_id, recipient_kind, encrypted_key }) => ({
      [`${entity_type}_id`]: entity_id,
      recipient_id,
      recipient_kind,
      encrypted_key,
    })),
  );
}

export function* keyPages(catalog: Catalog, type: EntityType): Generator<object[]> {
  for (const page of catalog.listings.items(type)) yield keyViews(catalog, page);
}

/** Yields an empty page for each that it reads, and the whole summary last. */
export function* summaryPages({ listings }: Catalog): Generator<object[]> {
  const totals = new Map<
    string,
    { recipient_id: string; recipient_kind: string; file: number; folder: number; lastMs: number }
  >();
  for (const type of ['file', 'folder'] as const) {
    for (const page of listings.items(type)) {
      for (const { recipient_id, recipient_kind, updated_at } of [
        ...listings.envelopesOf(page).values(),
      ].flat()) {
        const key = `${recipient_kind} ${recipient_id}`;
        const total = totals.get(key) ?? {
          recipient_id,
          recipient_kind,
          file: 0,
          folder: 0,
          lastMs: updated_at,
        };
        total[type]++;
        total.lastMs = Math.max(total.lastMs, updated_at);
        totals.set(key, total);
      }
      yield [];
    }
  }
  yield [...totals]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, { file, folder, lastMs, ...recipient }]) => ({
      ...recipient,
      file_count: file,
      folder_count: folder,
      last_updated: formatTime(lastMs),
    }));
}

function tombstoneView({ peers }: Context, catalog: Catalog, tombstone: Tombstone): object {
  const acks = new Map(catalog.tombstones.acksOf(tombstone).map((ack) => [ack.node_id, ack]));
  const holders = tombstone.entity_type === 'file' ? holdersOf(peers, catalog, tombstone) : [];
  return {
    ...entityOf(tombstone),
    encrypted_name: catalog.listings.item(tombstone)?.encrypted_name ?? null,
    deleted_at: formatTime(tombstone.deleted_at),
    purge_after: formatTime(tombstone.deleted_at + RETENTION_MS),
    purge_requested_at: timeOrNull(tombstone.purge_requested_at),
    nodes: [...new Set([...holders, ...acks.keys()])].map((node_id) => ({
      node_id,
      deleted_at: timeOrNull(acks.get(node_id)?.deleted_at ?? null),
      purged_at: timeOrNull(acks.get(node_id)?.purged_at ?? null),
    })),
  };
}

export function* tombstonePages(context: Context, catalog: Catalog): Generator<object[]> {
  for (const page of catalog.tombstones.newestFirst())
    yield page.map((tombstone) => tombstoneView(context, catalog, tombstone));
}

// How a catalog is shown. Each list is a generator for `jsonParts`, so none is ever whole in memory.
import type { Context } from '../context.js';
import { formatTime, timeOrNull, type EntityType } from '../protocol/fields.js';
import type { Catalog } from '../store/catalogs.js';
import type { Item } from '../store/listings.js';
import { RETENTION_MS, type Tombstone } from '../store/tombstones.js';
import { entityOf, holdersOf } from '../sync/purges.js';

type List = Generator<object | undefined>;

const itemView = (item: Item) => ({
  [`${item.entity_type}_id`]: item.entity_id,
  parent_folder_id: item.parent_folder_id,
  encrypted_name: item.encrypted_name,
  created_at: formatTime(item.created_at),
  updated_at: formatTime(item.updated_at),
});

function* itemsOf({ listings }: Catalog, type: EntityType): Generator<Item> {
  for (const page of listings.items(type)) yield* page;
}

function* versionsOf({ listings }: Catalog, file: Item): List {
  for (const version of listings.versionsOf(file)) {
    const { version_number, shard_count, version_hash, conflict_status, conflicted_name } = version;
    yield {
      version_number,
      shard_count,
      version_hash,
      conflict_status,
      conflicted_name,
      created_at: formatTime(version.created_at),
    };
  }
}

function* locationsOf({ listings }: Catalog, { offers }: Context, file: Item): List {
  for (const location of listings.locationsOf(file)) {
    const { version_number, shard_index, node_id, hash, size_bytes, buffer_id } = location;
    const status =
      buffer_id && offers.isReceiving(node_id, buffer_id) ? 'NODE_RECEIVING' : location.status;
    yield { version_number, shard_index, node_id, status, hash, size_bytes };
  }
}

export function* files(catalog: Catalog, context: Context): List {
  for (const file of itemsOf(catalog, 'file')) {
    const details = {
      preferred_version: file.preferred_version,
      versions: versionsOf(catalog, file),
      locations: locationsOf(catalog, context, file),
    };
    yield file.is_deleted ? undefined : { ...itemView(file), ...details };
  }
}

export function* folders(catalog: Catalog): List {
  for (const folder of itemsOf(catalog, 'folder'))
    yield folder.is_deleted ? undefined : itemView(folder);
}

export function* keysOf({ listings }: Catalog, item: Item): List {
  for (const { recipient_id, recipient_kind, encrypted_key } of listings.envelopesOf(item))
    yield {
      [`${item.entity_type}_id`]: item.entity_id,
      recipient_id,
      recipient_kind,
      encrypted_key,
    };
  yield undefined;
}

export function* keys(catalog: Catalog, type: EntityType): List {
  for (const item of itemsOf(catalog, type)) yield* keysOf(catalog, item);
}

export function* keySummary(catalog: Catalog): List {
  const totals = new Map<
    string,
    { recipient_id: string; recipient_kind: string; file: number; folder: number; lastMs: number }
  >();
  for (const type of ['file', 'folder'] as const) {
    for (const item of itemsOf(catalog, type)) {
      for (const { recipient_id, recipient_kind, updated_at } of catalog.listings.envelopesOf(
        item,
      )) {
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
        yield undefined;
      }
      yield undefined;
    }
  }
  for (const [, { file, folder, lastMs, ...recipient }] of [...totals].sort(([a], [b]) =>
    a < b ? -1 : 1,
  ))
    yield {
      ...recipient,
      file_count: file,
      folder_count: folder,
      last_updated: formatTime(lastMs),
    };
}

function tombstoneView(catalog: Catalog, { peers }: Context, tombstone: Tombstone): object {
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

export function* tombstones(catalog: Catalog, context: Context): List {
  for (const page of catalog.tombstones.newestFirst())
    for (const tombstone of page) yield tombstoneView(catalog, context, tombstone);
}

// What each event does to a catalog. An effect makes all its checks before its first change.
import { EVENT_PAYLOADS, isEventType } from '../protocol/events.js';
import type { EventPayloads, EventType, LoggedEvent } from '../protocol/events.js';
import { describe, isPortable, type Entity } from '../protocol/fields.js';
import type { Catalog } from '../store/catalogs.js';
import { fileOf, folderOf, type KeyEnvelope } from '../store/items.js';
import type { Category } from '../store/subscriptions.js';

/** In characters of JSON. It has room for the manifest of a file of 400 GB. */
const MAX_PAYLOAD_LENGTH = 4 * 2 ** 20;

/** The event cannot apply, and has changed nothing. */
class EventFailure extends Error {}

interface Scope extends Catalog {
  readonly event: LoggedEvent;
  readonly nowMs: number;
  readonly notify: (category: Category) => void;
}

function fail(cause: string): never {
  throw new EventFailure(cause);
}

function requireOwn({ items }: Scope, entity: Entity, parentId?: string | null): Entity {
  if (items.isForeign(entity) || (parentId && items.isForeign(folderOf(parentId))))
    fail('an id belongs to another account');
  return entity;
}

function requireLiveFile(scope: Scope, payload: EventPayloads['FILE_CREATED']): Entity {
  const file = requireOwn(scope, fileOf(payload.file_id), payload.parent_folder_id);
  return scope.tombstones.find(file) ? fail('the file is deleted') : file;
}

/** Nodes detect conflicts by the same rules, so changing them here would make the catalogs diverge. */
function addVersion(scope: Scope, payload: EventPayloads['FILE_MODIFIED']): void {
  const { items, event } = scope;
  const file = requireLiveFile(scope, payload);
  // A conflict takes the next free version number, so leave enough safe integers above this one.
  if (payload.version_number > 2 ** 52) fail('version_number is too high');
  const item = items.put(file, event.timestamp);
  const { version_number: number, version_hash: hash, parent_version_id: parent = null } = payload;
  const isForked = parent !== null && items.hasSibling(item, parent, number);
  const occupant = items.findVersion(item, number);
  const mayBeFirstConflict =
    (isForked || occupant || payload.conflict_status === 'flagged') &&
    items.countFlagged(item) === 0;
  if (isForked) items.flagChildren(item, parent);
  if (!occupant) {
    items.putVersion(
      item,
      isForked ? { ...payload, conflict_status: 'flagged' } : payload,
      event.timestamp,
    );
  } else if (occupant.version_hash !== hash || occupant.parent_version_id !== parent) {
    const version_number = items.highestVersion(item) + 1;
    items.putVersion(
      item,
      { ...payload, version_number, conflict_status: 'flagged' },
      event.timestamp,
    );
    items.flag(item, number);
  }
  if (mayBeFirstConflict && items.countFlagged(item) > 0) scope.notify('conflicts');
}

function addTombstone(scope: Scope, entity: Entity): void {
  scope.tombstones.add(requireOwn(scope, entity), scope.event.timestamp, scope.nowMs);
}

function addEnvelope({ items, event }: Scope, entity: Entity, key: KeyEnvelope): void {
  items.putEnvelope(
    items.find(entity) ?? fail(`the ${entity.entity_type} is unknown`),
    key,
    event.timestamp,
  );
}

const EFFECTS: { [Type in EventType]: (scope: Scope, payload: EventPayloads[Type]) => unknown } = {
  FILE_CREATED: (scope, payload) =>
    scope.items.put(requireLiveFile(scope, payload), scope.event.timestamp, payload),
  FILE_VERSION_ADDED: addVersion,
  FILE_MODIFIED: addVersion,
  TOMBSTONE_CREATED: addTombstone,
  FILE_DELETED: addTombstone,
  TOMBSTONE_REMOVED(scope, entity) {
    const tombstone = scope.tombstones.find(entity);
    if (!tombstone) requireOwn(scope, entity);
    else if (tombstone.purge_requested_at !== null) fail('its purge has begun');
    else scope.tombstones.remove(tombstone);
  },
  FOLDER_CREATED(scope, payload) {
    const folder = requireOwn(scope, folderOf(payload.folder_id), payload.parent_folder_id);
    if (!scope.tombstones.find(folder)) scope.items.put(folder, scope.event.timestamp, payload);
  },
  FOLDER_DELETED: (scope, { folder_id }) => addTombstone(scope, folderOf(folder_id)),
  KEY_ENVELOPE_ADDED: (scope, payload) => addEnvelope(scope, fileOf(payload.file_id), payload),
  FOLDER_KEY_ENVELOPE_ADDED: (scope, payload) =>
    addEnvelope(scope, folderOf(payload.folder_id), payload),
  FILE_SHARD_MANIFEST: (scope, { file_id }) => requireOwn(scope, fileOf(file_id)),
  CONFLICT_RESOLVED(scope, { file_id, keep_version }) {
    const item = scope.items.find(requireOwn(scope, fileOf(file_id)));
    if (item !== undefined) scope.items.resolve(item, keep_version);
  },
  ACTIVITY_LOGGED(scope, payload) {
    if (payload.file_id) requireOwn(scope, fileOf(payload.file_id));
    scope.activities.add({ ...payload, device_id: scope.event.origin_id });
  },
  FILE_SHARD_STORED(scope, payload) {
    const { items, locations, event, nowMs } = scope;
    requireOwn(scope, fileOf(payload.file_id));
    const item = items.withVersion(payload.file_id, payload.version_number);
    if (item === undefined) return;
    const slot = { ...payload, item, node_id: event.origin_id };
    const earlier = locations.find(slot);
    // Reuse the recorded size only for the same hash. A wrong size would truncate downloads.
    const size_bytes =
      payload.size_bytes ?? (earlier?.hash === payload.hash ? earlier.size_bytes : null);
    if (locations.store({ ...slot, size_bytes }, nowMs)) scope.notify('sync_complete');
  },
};

const runEffect = <Type extends EventType>(
  type: Type,
  scope: Scope,
  payload: EventPayloads[Type],
): unknown => EFFECTS[type](scope, payload);

/** Returns why the event fails, if it does. A fault of storage is thrown. */
export function applyEvent(
  catalog: Catalog,
  event: LoggedEvent,
  nowMs: number,
  notify: Scope['notify'],
): string | undefined {
  if (!isEventType(event.type)) return 'the type is unknown';
  const { data, error } = EVENT_PAYLOADS[event.type].safeParse(event.payload);
  if (error) return describe(error);
  // One such payload in the log would stop every node's catch-up for good.
  if (!isPortable(event.payload)) return 'it is nested too deeply, or is not Unicode text';
  if (JSON.stringify(event.payload).length > MAX_PAYLOAD_LENGTH) return 'it is too large';
  try {
    runEffect(event.type, { ...catalog, event, nowMs, notify }, data);
    return undefined;
  } catch (error) {
    if (error instanceof EventFailure) return error.message;
    throw error;
  }
}

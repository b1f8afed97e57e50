// The database's schema. A released migration never changes: add the next one instead.
// Times are Unix milliseconds.
import { StartError } from '../../util/errors.js';
import type { Database } from './database.js';

const FIRST = `
CREATE TABLE accounts (
  id TEXT PRIMARY KEY,
  email TEXT NOT NULL UNIQUE,
  password_hash TEXT NOT NULL,
  recovery_public_key TEXT,
  created_at INTEGER NOT NULL
) STRICT;

-- Devices and nodes share a table, because an id names one peer.
CREATE TABLE peers (
  position INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  account_id TEXT NOT NULL REFERENCES accounts,
  kind TEXT NOT NULL,
  public_key TEXT NOT NULL,
  display_name TEXT,
  created_at INTEGER NOT NULL,
  revoked_at INTEGER,
  last_seen_at INTEGER,
  encryption_public_key TEXT,
  device_info TEXT,
  capabilities TEXT NOT NULL DEFAULT '[]',
  is_primary INTEGER NOT NULL DEFAULT 0,
  used_bytes INTEGER NOT NULL DEFAULT 0,
  total_bytes INTEGER NOT NULL DEFAULT 0,
  snapshot_sequence INTEGER NOT NULL DEFAULT 0,
  snapshot_hash TEXT,
  queued_rebuild TEXT
) STRICT;
CREATE INDEX peers_by_account ON peers (account_id, kind);

CREATE TABLE logins (
  position INTEGER PRIMARY KEY,
  digest TEXT NOT NULL UNIQUE,
  account_id TEXT NOT NULL REFERENCES accounts,
  device_id TEXT NOT NULL,
  expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX logins_by_account ON logins (account_id);

-- Pairing codes and pairing tokens. A code learns its node when it is spent.
CREATE TABLE pairings (
  position INTEGER PRIMARY KEY,
  digest TEXT NOT NULL UNIQUE,
  account_id TEXT NOT NULL REFERENCES accounts,
  kind TEXT NOT NULL,
  expires_at INTEGER NOT NULL,
  node_id TEXT,
  device_id TEXT,
  device_public_key TEXT
) STRICT;
CREATE INDEX pairings_by_account ON pairings (account_id, kind);

CREATE TABLE events (
  position INTEGER PRIMARY KEY,
  account_id TEXT NOT NULL,
  event_id TEXT NOT NULL,
  origin_id TEXT NOT NULL,
  origin_sequence INTEGER NOT NULL,
  type TEXT NOT NULL,
  timestamp INTEGER NOT NULL,
  payload TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX events_by_id ON events (account_id, event_id);
CREATE INDEX events_by_account ON events (account_id);
CREATE INDEX events_by_origin ON events (origin_id, origin_sequence);

CREATE TABLE skipped_events (
  account_id TEXT NOT NULL,
  event_id TEXT NOT NULL,
  PRIMARY KEY (account_id, event_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE origins (
  account_id TEXT NOT NULL,
  origin_id TEXT NOT NULL,
  cursor INTEGER NOT NULL,
  logged_sequence INTEGER NOT NULL,
  logged_count INTEGER NOT NULL,
  PRIMARY KEY (account_id, origin_id)
) STRICT, WITHOUT ROWID;

-- An account has one live catalog, and a second while a snapshot is promoted.
-- A catalog without an account is waiting to be erased.
CREATE TABLE catalogs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  account_id TEXT REFERENCES accounts,
  is_live INTEGER NOT NULL,
  buffered_bytes INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX catalogs_by_account ON catalogs (account_id, is_live);

-- Files and folders. An id is never used again, because a long listing holds some while others write.
CREATE TABLE items (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  catalog INTEGER NOT NULL,
  entity_type TEXT NOT NULL,
  entity_id TEXT NOT NULL,
  parent_folder_id TEXT,
  encrypted_name TEXT,
  created_at INTEGER NOT NULL,
  updated_at INTEGER NOT NULL,
  preferred_version INTEGER
) STRICT;
CREATE UNIQUE INDEX items_by_entity ON items (entity_id, entity_type, catalog);
CREATE INDEX items_by_age ON items (catalog, entity_type, created_at);

CREATE TABLE versions (
  item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
  version_number INTEGER NOT NULL,
  parent_version_id INTEGER,
  shard_count INTEGER NOT NULL,
  version_hash TEXT NOT NULL,
  conflict_status TEXT NOT NULL,
  conflicted_name TEXT,
  created_at INTEGER NOT NULL,
  PRIMARY KEY (item, version_number)
) STRICT, WITHOUT ROWID;
CREATE INDEX versions_by_parent ON versions (item, parent_version_id, conflict_status)
  WHERE parent_version_id IS NOT NULL;
CREATE INDEX flagged_versions ON versions (item) WHERE conflict_status = 'flagged';

CREATE TABLE envelopes (
  item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
  recipient_id TEXT NOT NULL,
  recipient_kind TEXT NOT NULL,
  encrypted_key TEXT NOT NULL,
  updated_at INTEGER NOT NULL,
  PRIMARY KEY (item, recipient_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX envelopes_by_recipient ON envelopes (recipient_id);

-- A location has a buffer_id exactly while its status is RELAY_BUFFERED.
CREATE TABLE locations (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  catalog INTEGER NOT NULL,
  item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
  version_number INTEGER NOT NULL,
  shard_index INTEGER NOT NULL,
  node_id TEXT NOT NULL,
  status TEXT NOT NULL,
  hash TEXT NOT NULL,
  size_bytes INTEGER,
  buffer_id TEXT,
  from_device TEXT,
  created_at INTEGER NOT NULL,
  UNIQUE (item, version_number, shard_index, node_id)
) STRICT;
CREATE INDEX locations_by_hash ON locations (catalog, hash);
CREATE INDEX locations_by_buffer ON locations (buffer_id) WHERE buffer_id IS NOT NULL;
CREATE INDEX buffered_by_node ON locations (catalog, node_id) WHERE buffer_id IS NOT NULL;
CREATE INDEX announced_by_age ON locations (created_at) WHERE status = 'UPLOADING';

-- A location is replaced and never updated, so these two keep the sum.
CREATE TRIGGER count_buffer AFTER INSERT ON locations WHEN new.buffer_id IS NOT NULL BEGIN
  UPDATE catalogs SET buffered_bytes = buffered_bytes + new.size_bytes WHERE id = new.catalog;
END;
CREATE TRIGGER uncount_buffer AFTER DELETE ON locations WHEN old.buffer_id IS NOT NULL BEGIN
  UPDATE catalogs SET buffered_bytes = buffered_bytes - old.size_bytes WHERE id = old.catalog;
END;

CREATE TABLE tombstones (
  id INTEGER PRIMARY KEY,
  catalog INTEGER NOT NULL,
  entity_type TEXT NOT NULL,
  entity_id TEXT NOT NULL,
  deleted_at INTEGER NOT NULL,
  learned_at INTEGER NOT NULL,
  purge_requested_at INTEGER,
  UNIQUE (catalog, entity_type, entity_id)
) STRICT;
CREATE INDEX tombstones_by_age ON tombstones (catalog, deleted_at);
CREATE INDEX open_purges ON tombstones (catalog) WHERE purge_requested_at IS NOT NULL;

CREATE TABLE tombstone_acks (
  tombstone INTEGER NOT NULL REFERENCES tombstones ON DELETE CASCADE,
  node_id TEXT NOT NULL,
  deleted_at INTEGER NOT NULL,
  purged_at INTEGER,
  PRIMARY KEY (tombstone, node_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE activities (
  id INTEGER PRIMARY KEY,
  catalog INTEGER NOT NULL,
  activity_id TEXT NOT NULL,
  device_id TEXT NOT NULL,
  kind TEXT NOT NULL,
  outcome TEXT NOT NULL,
  file_id TEXT,
  path TEXT,
  detail TEXT,
  created_at INTEGER NOT NULL,
  UNIQUE (catalog, activity_id)
) STRICT;
CREATE INDEX activities_by_age ON activities (catalog, created_at);

-- This is written only to learn whether a failing disk works again.
CREATE TABLE health (id INTEGER PRIMARY KEY, probe INTEGER NOT NULL) STRICT;
`;

const SECOND = `
ALTER TABLE accounts ADD COLUMN credentials_changed_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE accounts ADD COLUMN event_bytes INTEGER NOT NULL DEFAULT 0;
-- The node that sent the last snapshot.
ALTER TABLE accounts ADD COLUMN snapshot_node TEXT;
UPDATE accounts SET
  event_bytes = (SELECT coalesce(sum(octet_length(payload) + length(event_id) + 200), 0)
                 FROM events WHERE account_id = accounts.id),
  snapshot_node = (SELECT id FROM peers WHERE account_id = accounts.id AND snapshot_sequence > 0);

-- A restore deletes these again. Their events are erased a little at a time.
CREATE TABLE deleted_accounts (id TEXT PRIMARY KEY, is_erased INTEGER NOT NULL) STRICT;
-- Recovery keys that were replaced. A rebuild does not bring their key envelopes back.
CREATE TABLE retired_keys (account_id TEXT NOT NULL, key TEXT NOT NULL, PRIMARY KEY (account_id, key)) STRICT;
CREATE TABLE allowed_emails (email TEXT PRIMARY KEY, expires_at INTEGER NOT NULL) STRICT;

-- The primary is now the oldest active node.
ALTER TABLE peers DROP COLUMN is_primary;
ALTER TABLE peers ADD COLUMN is_reported_offline INTEGER NOT NULL DEFAULT 0;

-- These ids cannot be named in a URL, so their owner could never revoke such a peer. Revoke them here.
CREATE TEMP TABLE hidden_peers AS SELECT id, account_id FROM peers
  WHERE id IN ('.', '..') OR (kind = 'device' AND id IN ('push-token', 'web-push'));
UPDATE peers SET revoked_at = coalesce(revoked_at, unixepoch() * 1000) WHERE id IN (SELECT id FROM hidden_peers);
DELETE FROM logins WHERE device_id IN (SELECT id FROM hidden_peers);
DELETE FROM envelopes WHERE recipient_id IN (SELECT id FROM hidden_peers);
DROP TABLE hidden_peers;

-- made_by is NULL in rows from before this migration.
ALTER TABLE pairings ADD COLUMN made_by TEXT;
ALTER TABLE pairings ADD COLUMN is_revoked INTEGER NOT NULL DEFAULT 0;

-- The highest cursor that another node has reported for this origin, where that was above ours.
ALTER TABLE origins ADD COLUMN reported INTEGER NOT NULL DEFAULT 0;

-- Set where a rebuild kept something of the item that the snapshot lacked.
ALTER TABLE items ADD COLUMN is_inherited INTEGER NOT NULL DEFAULT 0;

-- What the node still stores in a slot, while another upload for that slot is buffered.
ALTER TABLE locations ADD COLUMN stored_hash TEXT;
ALTER TABLE locations ADD COLUMN stored_size INTEGER;
CREATE INDEX locations_by_stored_hash ON locations (catalog, stored_hash) WHERE stored_hash IS NOT NULL;
DROP INDEX locations_by_hash;
CREATE INDEX locations_by_hash ON locations (catalog, hash, status);

-- The key is a browser's endpoint, or a phone's device id. The address and the prefs are JSON.
CREATE TABLE subscriptions (
  account_id TEXT NOT NULL REFERENCES accounts,
  kind TEXT NOT NULL,
  key TEXT NOT NULL,
  device_id TEXT NOT NULL,
  address TEXT NOT NULL,
  prefs TEXT NOT NULL,
  PRIMARY KEY (account_id, kind, key)
) STRICT;
`;

const MIGRATIONS = [FIRST, SECOND];

/** Throws if the format is one that this release does not know. */
export function formatOf(db: Database): number {
  const format = db.number('PRAGMA user_version');
  if (format > MIGRATIONS.length)
    throw new StartError(
      'a newer release wrote its database: upgrade, or restore a backup',
      'data_dir',
    );
  return format;
}

export function migrate(db: Database): void {
  for (let format = formatOf(db); format < MIGRATIONS.length; format++)
    db.transaction(() =>
      db.exec(`${MIGRATIONS[format] ?? ''}; PRAGMA user_version = ${format + 1}`),
    );
}

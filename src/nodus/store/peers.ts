import type { Clock } from '../../util/clock.js';
import type { RebuildReason } from '../protocol/messages.js';
import type { Database } from './database.js';

export type PeerKind = 'device' | 'node';

/** Who is asking. It comes from a login or a signature, and never from a payload. */
export interface Identity {
  readonly id: string;
  readonly account_id: string;
  readonly kind: PeerKind;
}

export interface Storage {
  readonly used_bytes: number;
  readonly total_bytes: number;
}

export interface Peer extends Identity, Storage {
  readonly public_key: string;
  readonly display_name: string | null;
  readonly created_at: number;
  readonly revoked_at: number | null;
  readonly last_seen_at: number | null;
  readonly encryption_public_key: string | null;
  /** JSON, as is `capabilities`. */
  readonly device_info: string | null;
  readonly capabilities: string;
  /** Set for the account's oldest active node. */
  readonly is_primary: 0 | 1;
  readonly snapshot_sequence: number;
  readonly snapshot_hash: string | null;
  readonly queued_rebuild: RebuildReason | null;
}

export interface NewDevice {
  readonly device_id: string;
  readonly public_key: string;
  readonly encryption_public_key?: string | null | undefined;
  readonly device_info?: object | null | undefined;
}

type Sighting = Partial<Storage> & { readonly last_seen_at: number };

const SELECT_PEERS = `SELECT *, kind = 'node' AND position IS (
    SELECT min(position) FROM peers AS nodes
    WHERE nodes.account_id = peers.account_id AND nodes.kind = 'node' AND nodes.revoked_at IS NULL
  ) AS is_primary FROM peers`;

export class Peers {
  readonly #db: Database;
  readonly #clock: Clock;
  /** Heartbeats wait here until `saveSightings`, so that each does not cost a write to disk. */
  readonly #sightings = new Map<string, Sighting>();

  constructor(db: Database, clock: Clock) {
    this.#db = db;
    this.#clock = clock;
  }

  /** Looks in every account. */
  find(id: string): Peer | undefined {
    const peer = this.#db.get<Peer>(`${SELECT_PEERS} WHERE id = ?`, id);
    return peer && this.#withSighting(peer);
  }

  /** The peer must exist. */
  get(id: string): Peer {
    return this.find(id) as Peer;
  }

  findIn(accountId: string, kind: PeerKind, id: string): Peer | undefined {
    const peer = this.find(id);
    return peer?.account_id === accountId && peer.kind === kind ? peer : undefined;
  }

  findActive(accountId: string, kind: PeerKind, id: string): Peer | undefined {
    const peer = this.findIn(accountId, kind, id);
    return peer?.revoked_at === null ? peer : undefined;
  }

  /** Oldest first. */
  list(accountId: string, kind: PeerKind): Peer[] {
    return this.#db
      .all<Peer>(
        `${SELECT_PEERS} WHERE account_id = ? AND kind = ? ORDER BY position`,
        accountId,
        kind,
      )
      .map((peer) => this.#withSighting(peer));
  }

  /** Devices, and then nodes. */
  all(accountId: string): Peer[] {
    return [...this.list(accountId, 'device'), ...this.list(accountId, 'node')];
  }

  activeNodes(accountId: string): Peer[] {
    return this.list(accountId, 'node').filter((node) => node.revoked_at === null);
  }

  primaryOf(accountId: string): Peer | undefined {
    return this.activeNodes(accountId)[0];
  }

  count(accountId: string, kind: PeerKind): number {
    return this.#db.number(
      'SELECT count(*) FROM peers WHERE account_id = ? AND kind = ?',
      accountId,
      kind,
    );
  }

  /** Creates the device, or updates it and makes it active again. */
  putDevice(accountId: string, device: NewDevice): void {
    this.#db.run(
      `INSERT INTO peers (id, account_id, kind, public_key, encryption_public_key, device_info, created_at)
       VALUES (?, ?, 'device', ?, ?, ?, ?)
       ON CONFLICT (id) DO UPDATE SET
         public_key = excluded.public_key,
         encryption_public_key = coalesce(excluded.encryption_public_key, encryption_public_key),
         device_info = coalesce(excluded.device_info, device_info),
         revoked_at = NULL`,
      device.device_id,
      accountId,
      device.public_key,
      device.encryption_public_key,
      device.device_info && JSON.stringify(device.device_info),
      this.#clock.wallMs(),
    );
  }

  /** Adds the node, or reactivates a revoked one. That moves it to the end of the order that picks the primary. */
  putNode(accountId: string, id: string, publicKey: string): void {
    this.#db.run(
      `INSERT INTO peers (id, account_id, kind, public_key, capabilities, created_at)
       VALUES (?, ?, 'node', ?, '["storage","sync"]', ?)
       ON CONFLICT (id) DO UPDATE SET
         position = (SELECT max(position) + 1 FROM peers), created_at = excluded.created_at, revoked_at = NULL
       WHERE revoked_at IS NOT NULL`,
      id,
      accountId,
      publicKey,
      this.#clock.wallMs(),
    );
  }

  /** Inserts a peer that was read from another database, during a restore. */
  addCopy({ id, account_id, kind, public_key, display_name, created_at, revoked_at }: Peer): void {
    this.#db.run(
      `INSERT INTO peers (id, account_id, kind, public_key, display_name, created_at, revoked_at)
       VALUES (?, ?, ?, ?, ?, ?, ?)`,
      id,
      account_id,
      kind,
      public_key,
      display_name,
      created_at,
      revoked_at,
    );
  }

  setCapabilities(id: string, capabilities: readonly string[]): void {
    this.#db.run(
      'UPDATE peers SET capabilities = ? WHERE id = ?',
      JSON.stringify(capabilities),
      id,
    );
  }

  rename(id: string, name: string | null): void {
    this.#db.run('UPDATE peers SET display_name = ? WHERE id = ?', name, id);
  }

  revoke(id: string): void {
    this.#db.run(
      'UPDATE peers SET revoked_at = coalesce(revoked_at, ?), queued_rebuild = NULL WHERE id = ?',
      this.#clock.wallMs(),
      id,
    );
  }

  queueRebuild(id: string, reason: RebuildReason | null): void {
    this.#db.run('UPDATE peers SET queued_rebuild = ? WHERE id = ?', reason, id);
  }

  setPromoted(id: string, sequence: number, hash: string): void {
    this.#db.run(
      'UPDATE peers SET snapshot_sequence = ?, snapshot_hash = ? WHERE id = ?',
      sequence,
      hash,
      id,
    );
  }

  noteSeen(id: string, storage?: Storage | null): void {
    this.#sightings.set(id, {
      ...this.#sightings.get(id),
      ...storage,
      last_seen_at: this.#clock.wallMs(),
    });
  }

  saveSightings(): void {
    if (this.#sightings.size === 0) return;
    this.#db.transaction(() => {
      for (const [id, { last_seen_at, used_bytes, total_bytes }] of this.#sightings) {
        this.#db.run(
          `UPDATE peers SET last_seen_at = ?, is_reported_offline = 0, used_bytes = coalesce(?, used_bytes),
             total_bytes = coalesce(?, total_bytes) WHERE id = ?`,
          last_seen_at,
          used_bytes,
          total_bytes,
          id,
        );
      }
    });
    this.#sightings.clear();
  }

  /** The active nodes of all accounts, without those whose present absence has been reported. */
  nodesNotReportedOffline(): Identity[] {
    return this.#db.all(
      "SELECT id, account_id, kind FROM peers WHERE kind = 'node' AND revoked_at IS NULL AND NOT is_reported_offline",
    );
  }

  setReportedOffline(id: string): void {
    // Save pending heartbeats first, because saving one clears this flag.
    this.saveSightings();
    this.#db.run('UPDATE peers SET is_reported_offline = 1 WHERE id = ?', id);
  }

  #withSighting(peer: Peer): Peer {
    return { ...peer, ...this.#sightings.get(peer.id) };
  }
}

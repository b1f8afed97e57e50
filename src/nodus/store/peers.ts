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

interface Storage {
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
  readonly is_primary: 0 | 1;
  readonly snapshot_sequence: number;
  readonly snapshot_hash: string | null;
  readonly queued_rebuild: RebuildReason | null;
}

export interface NewDevice {
  readonly id: string;
  readonly publicKey: string;
  readonly encryptionKey: string | null | undefined;
  readonly info: object | null | undefined;
}

type Sighting = Partial<Storage> & { readonly last_seen_at: number };

/** Devices and nodes. */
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
    const peer = this.#db.get<Peer>('SELECT * FROM peers WHERE id = ?', id);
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
        'SELECT * FROM peers WHERE account_id = ? AND kind = ? ORDER BY position',
        accountId,
        kind,
      )
      .map((peer) => this.#withSighting(peer));
  }

  activeNodes(accountId: string): Peer[] {
    return this.list(accountId, 'node').filter((node) => node.revoked_at === null);
  }

  count(accountId: string, kind: PeerKind): number {
    return this.#db.number(
      'SELECT count(*) FROM peers WHERE account_id = ? AND kind = ?',
      accountId,
      kind,
    );
  }

  /** Creates the device, or updates it and makes it active again. */
  putDevice(accountId: string, { id, publicKey, encryptionKey, info }: NewDevice): void {
    this.#db.run(
      `INSERT INTO peers (id, account_id, kind, public_key, encryption_public_key, device_info, created_at)
       VALUES (?, ?, 'device', ?, ?, ?, ?)
       ON CONFLICT (id) DO UPDATE SET
         public_key = excluded.public_key,
         encryption_public_key = coalesce(excluded.encryption_public_key, encryption_public_key),
         device_info = coalesce(excluded.device_info, device_info),
         revoked_at = NULL`,
      id,
      accountId,
      publicKey,
      encryptionKey,
      info && JSON.stringify(info),
      this.#clock.wallMs(),
    );
  }

  addNode(accountId: string, id: string, publicKey: string): void {
    this.#db.run(
      `INSERT INTO peers (id, account_id, kind, public_key, capabilities, is_primary, created_at)
       VALUES (?, ?, 'node', ?, '["storage","sync"]', ?, ?)`,
      id,
      accountId,
      publicKey,
      Number(this.count(accountId, 'node') === 0),
      this.#clock.wallMs(),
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
      'UPDATE peers SET revoked_at = coalesce(revoked_at, ?) WHERE id = ?',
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
          `UPDATE peers SET last_seen_at = ?, used_bytes = coalesce(?, used_bytes),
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

  #withSighting(peer: Peer): Peer {
    return { ...peer, ...this.#sightings.get(peer.id) };
  }
}

import { ByteCeiling } from '../net/byte-ceiling.js';
import type { Clock, Timer } from '../util/clock.js';
import { ExpiringMap } from '../util/expiring-map.js';
import type { Logger } from '../util/log.js';
import { MAX_QUOTA_WINDOWS } from '../util/quota.js';
import { Activity } from './activity.js';
import { BufferFiles } from './buffer/files.js';
import { NodeStreams } from './buffer/node-streams.js';
import { Offers } from './buffer/offers.js';
import { RateLimits } from './http/client.js';
import { Passwords } from './passwords.js';
import { MIB, maxMessageBytes, type Settings } from './settings.js';
import { Hub } from './socket/hub.js';
import type { PeerSocket } from './socket/peer-socket.js';
import { Accounts } from './store/accounts.js';
import { Catalogs } from './store/catalogs.js';
import type { Database } from './store/database.js';
import { Pairings } from './store/pairings.js';
import { Peers } from './store/peers.js';
import type { StagedSnapshot } from './sync/staged-snapshot.js';

export interface OpenSnapshot {
  readonly staged: StagedSnapshot;
  readonly socket: PeerSocket;
  /** Undefined once its promotion has begun, which nothing aborts. */
  timeout: Timer | undefined;
}

/** Builds what routes and messages share. */
export function createContext(settings: Settings, clock: Clock, log: Logger, db: Database) {
  const activity = new Activity(clock, log);
  const accounts = new Accounts(db, clock);
  const catalogs = new Catalogs(db);
  const hub = new Hub(clock, settings, accounts);
  const offers = new Offers(clock, catalogs, hub);
  const files = new BufferFiles(settings.data_dir, activity);
  catalogs.onBuffersDropped = (dropped) => {
    files
      .remove(dropped.map(({ buffer_id }) => buffer_id))
      .catch((error: unknown) => activity.failed('remove', error));
    offers.settle(dropped);
  };
  const messageBytes = maxMessageBytes(settings);
  return {
    settings,
    clock,
    activity,
    db,
    accounts,
    catalogs,
    hub,
    offers,
    files,
    peers: new Peers(db, clock),
    pairings: new Pairings(db, clock),
    passwords: new Passwords(clock),
    rateLimits: new RateLimits(clock),
    nodeStreams: new NodeStreams(clock),
    socketBytes: new ByteCeiling(Math.max(128 * MIB, 3 * messageBytes)),
    /** A node streams eight shards at once, and their client may be slow. */
    responseBytes: new ByteCeiling(Math.max(256 * MIB, 8 * messageBytes)),
    /** By account. */
    snapshots: new Map<string, OpenSnapshot>(),
    /** The declared sizes of each account's uploads in progress. */
    uploadingBytes: new Map<string, number>(),
    /** Maps a nonce to its account. */
    recoveryNonces: new ExpiringMap<string>(clock, () => MAX_QUOTA_WINDOWS),
    /** The nodes that a `reconcile` has lately asked for a snapshot. */
    askedToRebuild: new ExpiringMap<true>(clock),
  };
}

export type Context = Readonly<ReturnType<typeof createContext>>;

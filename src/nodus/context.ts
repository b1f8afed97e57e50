import { rmSync } from 'node:fs';
import { ByteCeiling } from '../net/byte-ceiling.js';
import { DAY_MS, type Clock, type Timer } from '../util/clock.js';
import { ExpiringMap } from '../util/expiring-map.js';
import { syncFolder } from '../util/files.js';
import type { Logger } from '../util/log.js';
import { MAX_QUOTA_WINDOWS, Quota } from '../util/quota.js';
import { Activity } from './activity.js';
import { BufferFiles } from './buffer/files.js';
import { NodeStreams } from './buffer/node-streams.js';
import { Offers } from './buffer/offers.js';
import { RateLimits } from './http/client.js';
import { Passwords } from './passwords.js';
import { Absences } from './push/absences.js';
import { Notices } from './push/notices.js';
import { MIB, maxMessageBytes, type Settings } from './settings.js';
import { Hub } from './socket/hub.js';
import type { PeerSocket } from './socket/peer-socket.js';
import { Accounts } from './store/accounts.js';
import { Catalogs } from './store/catalogs.js';
import { openDatabase, stagingIn } from './store/data-folder.js';
import type { Database } from './store/database.js';
import { Pairings } from './store/pairings.js';
import { Peers } from './store/peers.js';
import type { StagedSnapshot } from './sync/staged-snapshot.js';

export interface OpenSnapshot {
  readonly staged: StagedSnapshot;
  readonly socket: PeerSocket;
  /** The deadline for the next chunk. Undefined once promotion has begun, after which it is not aborted. */
  timeout: Timer | undefined;
}

/** Builds what routes and messages share. */
function createContext(settings: Settings, clock: Clock, log: Logger, db: Database) {
  const activity = new Activity(clock, log);
  const accounts = new Accounts(db, clock);
  const catalogs = new Catalogs(db);
  const peers = new Peers(db, clock);
  const notices = new Notices(settings, clock, db, activity);
  const windowMs = 1000 * settings.presence_window_seconds;
  const absences = new Absences(clock, windowMs, peers, notices, activity);
  const hub = new Hub(clock, windowMs, accounts, absences);
  const offers = new Offers(clock, catalogs, hub, activity);
  const files = new BufferFiles(settings.data_dir, activity);
  db.onLateError = (error) => activity.failed('after_commit', error);
  catalogs.onBuffersDropped = (dropped) => {
    void files.remove(dropped.map(({ buffer_id }) => buffer_id));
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
    peers,
    notices,
    absences,
    startedMs: clock.monotonicMs(),
    pairings: new Pairings(db, clock),
    passwords: new Passwords(clock),
    rateLimits: new RateLimits(clock),
    nodeStreams: new NodeStreams(),
    socketBytes: new ByteCeiling(Math.max(128 * MIB, 3 * messageBytes)),
    /** Limits buffered response bytes. It has room for the eight shards that a node may stream to a slow client. */
    responseBytes: new ByteCeiling(Math.max(256 * MIB, 8 * messageBytes)),
    /** The snapshot that each account's primary node is sending, by account id. */
    snapshots: new Map<string, OpenSnapshot>(),
    /** The declared sizes of each account's uploads in progress. */
    uploadingBytes: new Map<string, number>(),
    /** How many accounts each address has opened in a day. */
    registrations: new Quota(
      clock,
      () => DAY_MS,
      () => ({ accounts: 0 }),
    ),
    /** Maps each unused recovery challenge to its account id. */
    recoveryNonces: new ExpiringMap<string>(clock, () => MAX_QUOTA_WINDOWS),
    /** The nodes that a `reconcile` has lately asked for a snapshot. */
    askedToRebuild: new ExpiringMap<true>(clock),
  };
}

export type Context = Readonly<ReturnType<typeof createContext>>;

/** Opens the data folder, which the caller has locked, and removes what a crash has left in it. */
export async function openContext(settings: Settings, clock: Clock, log: Logger): Promise<Context> {
  const dir = settings.data_dir;
  const context = createContext(settings, clock, log, openDatabase(dir));
  const { files, catalogs } = context;
  rmSync(stagingIn(dir), { recursive: true, force: true });
  await syncFolder(dir);
  await files.remove(files.list().filter((id) => !catalogs.refersTo(id)));
  return context;
}

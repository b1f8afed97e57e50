// The interface between the daemon and its optional parts.
import type { Directory } from '../directory/directory.js';
import type { Relay } from '../relay/relay.js';
import type { Activity } from '../server/activity.js';
import type { Server } from '../server/server.js';
import type { CoreSettings } from '../server/settings.js';
import type { Rule, SettingsTable, ValuesOf } from '../settings/schema.js';
import type { StateSettings } from '../settings/state-location.js';
import type { Clock } from '../util/clock.js';
import type { Logger } from '../util/log.js';
import type { Problems } from '../util/problems.js';
import type { ReloadReport } from '../admin/protocol.js';
import type { Identity } from '../wire/identity.js';
import type { Entry } from '../wire/message-types.js';
import type { Lifecycle, Signed } from '../wire/records.js';
import type { Metric, ServiceStatus, ServiceSummary, StatusSnapshot } from './status.js';

/** What a service sees of the settings: its own keys, and the core's. */
export type ServiceSettings<T extends SettingsTable> = ValuesOf<T> & CoreSettings & StateSettings;

/** Describes a service. Only `start` imports the service's code, so a disabled service is never loaded. */
export interface ServiceDefinition<T extends SettingsTable = SettingsTable> {
  readonly settings: T;
  readonly rules?: readonly Rule<ServiceSettings<T>>[];
  /** The service starts before the peers' listener opens, and stops after that has closed. */
  readonly startsEarly?: true;
  /** The file descriptors to set aside: a fixed number, and some for each peer's connection. */
  readonly descriptors?: { readonly fixed?: number; readonly perConnection?: number };
  enabled(settings: ValuesOf<T>): boolean;
  /** If this rejects, it must leave nothing running. */
  start(host: Host, settings: ServiceSettings<T>): Promise<Service>;
}

export type DrainReason = 'shutdown' | 'update';

export interface Service {
  readonly metrics?: readonly Metric[];
  /** Offered to the services that start after this one. */
  readonly sharedStore?: SharedStore;
  readonly sharedBans?: SharedBans;
  status?(): ServiceStatus;
  summarise?(): Partial<ServiceSummary>;
  /** Called after a reload has changed the settings object. */
  reload?(): void;
  /** Returns other relays for the drain notice to name, best first. */
  replacements?(): Entry[];
  /** Returns false while the daemon is not ready for peers, which makes /readyz fail. */
  isReady?(): boolean;
  /** Returns true if another daemon is ready to serve this one's peers. */
  hasStandIn?(): boolean;
  /** Called when a drain begins. `deadlineMs` is the wall time at which circuits will be cut. */
  drain?(reason: DrainReason, deadlineMs: number): void;
  stop(): void | Promise<void>;
}

/** A Valkey or Redis server that several daemons share. */
export interface SharedStore {
  /** A secret that all of those daemons know. */
  readonly secret: Uint8Array;
  /** The prefix of all their keys. */
  readonly prefix: string;
  /** A random id for this daemon, new at each start. */
  readonly self: string;
  readonly isUp: boolean;
  /** Counts the connections made. A new one may be to a server that lacks the latest writes. */
  readonly connections: number;
  /** Why the store is not keeping presence records, or empty if it is. The pool reports it as a problem. */
  fault: string;
  command<T>(...args: (string | Buffer)[]): Promise<T>;
}

/** The last change to one range's ban. All times are wall times, and Infinity means never. */
export interface BanState {
  readonly range: string;
  /** When the ban ends. It is 0 for one that was lifted. */
  readonly untilMs: number;
  readonly changedMs: number;
  /** When the longest ban of this range that a pool has known would end. Until then, its end is remembered. */
  readonly keepUntilMs: number;
}

/** The bans, as a pool keeps them in step. States may be merged in any order, and more than once. */
export interface SharedBans {
  /** From now on, `announce` is called with each change, a merged one too. */
  share(announce: (state: BanState) => void): void;
  states(): BanState[];
  merge(state: BanState): void;
}

export interface Core {
  readonly clock: Clock;
  readonly log: Logger;
  readonly problems: Problems;
  readonly identity: Identity;
  readonly activity: Activity;
  readonly directory: Directory;
  readonly relay: Relay;
  readonly server: Server;
}

/** The daemon, as a service sees it. */
export interface Host extends Core {
  sharedStore(): SharedStore | undefined;
  sharedBans(): SharedBans | undefined;
  /** Signs the daemon's own service record, which is valid for `lifeMs`. */
  readonly ownRecord: {
    readonly lifeMs: number;
    sign(lifecycle: Lifecycle, drainDeadlineMs?: number): Signed;
  };
  /** Returns the path of the state file whose name ends in `suffix`. */
  statePath(suffix: string): string;
  status(): StatusSnapshot;
  /** Returns the metrics of every running service. */
  metrics(): Metric[];
  /** Reads the settings again and applies them. If they have any problem, nothing changes. */
  reloadSettings(): ReloadReport;
  setPaused(paused: boolean): void;
  /** Sets the bytes used in this budget period. Resolves to an error message if that cannot be saved. */
  setUsedBytes(bytes: number): Promise<string | undefined>;
  /** Drains and stops the daemon. Only the first call counts. */
  drain(reason: DrainReason): void;
}

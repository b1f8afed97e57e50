// What `admin` and the daemon say to each other: one JSON request, a half-close, and one JSON reply.
// The results are what `--json` prints. Times are in ISO 8601, UTC.

export const ADMIN_SOCKET_SUFFIX = 'admin.sock';

export interface BudgetStatus {
  readonly usedBytes: number;
  /** It is 0 if there is no budget. */
  readonly limitBytes: number;
  /** What the whole period would use at the present pace, if nothing limited it. */
  readonly expectedBytes: number;
  readonly startsAt: string;
  readonly resetsAt: string;
  /** When the budget would run out at the present rate, without pacing. Null if it would last. */
  readonly runsOutAt: string | null;
  /** True if traffic is slowed whenever the budget would otherwise run out. */
  readonly hasPacing: boolean;
  readonly pacedBytesPerSecond: number | null;
}

/** Peers of one address family, in their reservations, or the trackers. */
export type Audience = 'ipv4' | 'ipv6' | 'trackers';

export interface RouteUse {
  /** Null stands for the address that each peer connected to. */
  readonly route: string | null;
  readonly toldTo: readonly Audience[];
}

export interface PoolStatus {
  /** The members in view, this one included. */
  readonly members: number;
  readonly isStoreUp: boolean;
  /** True while a member that has just started is copying the directory. */
  readonly isCopying: boolean;
}

export interface DaemonStatus {
  readonly state: 'serving' | 'paused' | 'draining' | 'budget-exhausted';
  /** Why it is draining, and when the circuits that are still open will be cut. */
  readonly stopping: { readonly reason: 'shutdown' | 'update'; readonly until: string } | null;
  readonly version: string;
  /** Null if it was built outside a git clone. */
  readonly commit: string | null;
  readonly nodeId: string;
  readonly uptimeSeconds: number;
  readonly listening: readonly string[];
  /** The advertised routes. If none is for TCP, also the bound addresses, unless one is a wildcard. */
  readonly routes: readonly string[];
  readonly routeUses: readonly RouteUse[];
  readonly counts: Readonly<
    Record<
      'connections' | 'records' | 'worlds' | 'reservations' | 'waitingCalls' | 'circuits',
      number
    >
  >;
  /** The connections on `tcp`, `ws` and `wss`. */
  readonly transports: Readonly<Record<string, number>>;
  readonly budget: BudgetStatus;
  /** The number of banned addresses and ranges. */
  readonly bans: number;
  readonly pool: PoolStatus | null;
  readonly problems: readonly {
    readonly code: string;
    readonly text: string;
    readonly cause?: string | undefined;
    readonly cure: string;
  }[];
}

export interface AddressRow {
  readonly address: string;
  readonly bytes: number;
  readonly bytesPerSecond: number;
  /** The number of open circuits. */
  readonly circuits: number;
  /** The connections counted against its limit, including those that carry circuits. */
  readonly connections: number;
  /** Its directory records. For IPv6, those of its whole /48. */
  readonly records: number;
}

export interface CircuitRow {
  readonly id: number;
  readonly caller: string;
  readonly host: string;
  /** `tcp`, `ws` or `wss`, or null for a peer that is connected to another member of the pool. */
  readonly callerTransport: string | null;
  readonly hostTransport: string | null;
  readonly bytes: number;
  readonly ageSeconds: number;
  readonly networkId: string;
}

export interface WorldRow {
  readonly networkId: string;
  readonly genesisHash: string;
  readonly records: number;
  readonly bytes: number;
  readonly deniedRequests: number;
  /** Keys that `allowed_keys` has kept out of this world lately, spelled as that takes them. */
  readonly deniedKeys: readonly string[];
}

export interface Ban {
  readonly range: string;
  /** Null if the ban is permanent. */
  readonly until: string | null;
}

export interface Kicked {
  readonly circuits: number;
  readonly connections: number;
}

export interface ReloadReport {
  readonly changes: readonly { key: string; from: unknown; to: unknown }[];
  readonly needRestart: readonly string[];
  /** Errors in the new settings. If there are any, no setting was changed. */
  readonly problems: readonly string[];
  /** Why the certificate and key were not taken up, if they were not. */
  readonly tlsFault?: string;
}

export interface Results {
  status: DaemonStatus;
  top: AddressRow[];
  circuits: CircuitRow[];
  worlds: WorldRow[];
  kick: Kicked;
  ban: Ban & Kicked & { readonly records: number };
  unban: { readonly range: string; readonly isStillDenied: boolean };
  bans: Ban[];
  pause: Pick<DaemonStatus, 'state'>;
  resume: Pick<DaemonStatus, 'state'>;
  reload: ReloadReport;
  budget: BudgetStatus;
}
export type Verb = keyof Results;

/** The arguments are as the operator typed them. The daemon checks them. */
export interface AdminRequest<V extends Verb = Verb> {
  readonly verb: V;
  readonly target?: string | undefined;
  readonly for?: string | undefined;
  readonly used?: string | undefined;
}

export type AdminReply<V extends Verb = Verb> =
  { readonly result: Results[V] } | { readonly error: string };

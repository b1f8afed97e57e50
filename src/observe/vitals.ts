import type { TrackerState } from '../fleet/tracker.js';
import type { Metrics } from './metrics.js';

export interface ExtensionStatus {
  readonly name: string;
  readonly text: string;
  readonly isHealthy: boolean;
  readonly saveFailing?: boolean;
}

/** An optional part of the daemon, as the rest of it sees one. */
export interface Extension {
  addMetrics(metrics: Metrics): void;
  /** Its line on the status page. */
  status(): ExtensionStatus;
  stop(): Promise<void>;
}

/** How the daemon stands at one moment: all that the metrics and the status page may see of it. */
export interface Vitals {
  readonly state: 'serving' | 'draining' | 'budget-exhausted';
  readonly nodeId: string;
  /** Entries in each table. */
  readonly sizes: Readonly<
    Record<'records' | 'namespaces' | 'reservations' | 'waitingCalls' | 'circuits', number> &
      Record<string, number>
  >;
  readonly connections: number;
  readonly traffic: { readonly toHost: number; readonly toCaller: number };
  readonly budget: {
    readonly month: string;
    readonly usedBytes: number;
    /** 0 where there is no budget. */
    readonly limitBytes: number;
  };
  readonly saveFailing: boolean;
  readonly extensions: readonly ExtensionStatus[];
  readonly trackers: readonly {
    readonly endpoint: string;
    readonly state: TrackerState;
    readonly cause: string;
  }[];
}

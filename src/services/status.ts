// What the daemon and its services report about themselves.
import type { DaemonStatus } from '../admin/protocol.js';

export type Tone = 'good' | 'warn' | 'bad';

export interface StatusRow {
  readonly text: string;
  /** A word shown beside the text, such as `up`. */
  readonly state?: string;
  readonly tone?: Tone | undefined;
  readonly detail?: string;
}

/** One card of the status page. */
export interface ServiceStatus {
  readonly title: string;
  readonly rows: readonly StatusRow[];
}

/** The parts of the daemon's status that services fill in. */
export type ServiceSummary = Pick<DaemonStatus, 'stopping' | 'bans' | 'pool'> & {
  readonly hasTrackers: boolean;
};

export interface StatusSnapshot extends DaemonStatus {
  /** False while a load balancer should send peers elsewhere. */
  readonly isReady: boolean;
  /** The number of entries, or bytes, in each bounded table. */
  readonly sizes: Readonly<Record<string, number>>;
  readonly waitingBytes: { readonly heap: number; readonly sockets: number };
  readonly displacements: Readonly<Record<string, number>>;
  readonly services: readonly ServiceStatus[];
}

export type Sample = readonly [labels: Record<string, string>, value: number];

/** A metric that is read on each scrape, so that hot paths only need to update plain numbers. */
export interface Metric {
  readonly type: 'counter' | 'gauge';
  readonly name: string;
  readonly help: string;
  readonly read: () => number | readonly Sample[];
}

const metric =
  (type: Metric['type']) =>
  (name: string, help: string, read: Metric['read']): Metric => ({ type, name, help, read });
export const counter = metric('counter');
export const gauge = metric('gauge');

/** Makes one sample for each entry of `counts`, with its key as the value of `label`. */
export const by = (label: string, counts: Readonly<Record<string, number>>, rest = {}): Sample[] =>
  Object.entries(counts).map(([value, count]) => [{ [label]: value, ...rest }, count]);

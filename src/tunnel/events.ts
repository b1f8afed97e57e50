import type { Stream, WayOptions } from '../client/index.js';
import type { Clock } from '../util/clock.js';
import type { Multiplexer } from './multiplexer.js';

/** The stream to one other end, and the connections on it. */
export interface Link {
  readonly stream: Stream;
  readonly multiplexer: Multiplexer;
  /** At the host, the name of the guest whose invite opened it. */
  readonly guest?: string;
}

/** How `share` and `join` report what happens. */
export interface Observer {
  linked(link: Link): void;
  notice(text: string): void;
}

/** What `share` and `join` both take. */
export interface TunnelOptions {
  readonly clock: Clock;
  readonly observer: Observer;
  readonly direct: boolean;
  readonly ways: WayOptions;
  /** How long open connections wait for a path. */
  readonly holdMs: number;
  /** Whether to keep trying at the start, rather than fail. */
  readonly waits: boolean;
}

import type { Stream } from '../client/index.js';
import type { Multiplexer } from './multiplexer.js';

/** The stream to one other end, and the connections on it. */
export interface Link {
  readonly stream: Stream;
  readonly multiplexer: Multiplexer;
}

/** How `share` and `join` report what happens. */
export interface Observer {
  linked(link: Link): void;
  notice(text: string): void;
}

export interface Tunnel {
  close(): Promise<void>;
}

// The types of a Peer's options, results and events.
import type { Identity } from '../wire/identity.js';
import type { PeerRecord } from '../wire/records.js';
import type { AcceptOptions, Handler } from './acceptor.js';
import type { Channel } from './java/channel.js';
import type { Drain } from './relay/drain.js';
import type { PunchSignal } from './relay/reservation.js';
import type { WayOptions } from './relay/ways.js';
import type { Stream } from './stream/stream.js';

export interface PeerOptions extends WayOptions {
  /** As `host[:port]` or `wss://host[:port][/path]`, in order of preference. */
  readonly relays: readonly string[];
  /** A UUID. With `genesisHash` it names the world. */
  readonly networkId: string;
  readonly genesisHash: Uint8Array;
  /** Default: a new one. */
  readonly identity?: Identity;
  /** For connecting, and for each answer. Default 5 s. */
  readonly timeoutMs?: number;
  readonly localAddress?: string;
  /** How long a stream waits for a path before it fails. Default 2 minutes. */
  readonly resumeTimeoutMs?: number;
}

/** An id, or a discovered record. */
export type Whom = string | (Pick<PeerRecord, 'id' | 'publicKey'> & Partial<PeerRecord>);

/** Asks for the bare circuit, which is neither encrypted nor authenticated, and ends at the relay's limits. */
export interface Raw {
  readonly raw: true;
}

export interface ListenOptions extends AcceptOptions {
  /** Also takes channels from Java peers. */
  readonly onChannel?: Handler<Channel>;
  readonly raw?: boolean;
}

export interface DialOptions {
  /** The only relay to call through. A stream may still move to another later. */
  readonly relay?: string;
  /** Up to 256 bytes for the host's `accept`. They are sent only once the host has proved its key. */
  readonly token?: Uint8Array;
  /** Default: the peer's. */
  readonly resumeTimeoutMs?: number;
  readonly raw?: boolean;
}

export interface Connection<S = Stream> {
  readonly stream: S;
  /** False while it goes through a relay. For a stream, this follows its path. */
  readonly direct: boolean;
}

export interface PeerEvents {
  punch: [signal: PunchSignal];
  drain: [drain: Drain];
  /** The peer's reservation is now at another relay. */
  moved: [relay: string];
  /** `reservation` has appeared, gone, or changed its route or address. */
  reachability: [];
  /** A failure that is being retried, or something unverifiable that was left out. */
  warning: [error: Error];
}

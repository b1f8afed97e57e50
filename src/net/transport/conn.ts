// What the rest of the program knows of a connection, whatever carries it.
import type { Duplex } from 'node:stream';
import type { Endpoint } from '../endpoint.js';
import type { PacketMeter } from '../packet-meter.js';
import type { TransportName } from './route.js';

/** The largest single read. A paused stream still takes in one more read. */
export const READ_BYTES = 64 * 1024;

/** The TCP socket under a connection. Its addresses and ports identify it in the kernel's tables. */
export interface SocketInfo {
  readonly bytesRead: number;
  readonly bytesWritten: number;
  readonly localAddress?: string | undefined;
  readonly localPort?: number | undefined;
  readonly remoteAddress?: string | undefined;
  readonly remotePort?: number | undefined;
}

export interface Conn {
  /** Its chunks are of at most `READ_BYTES`, and `end()` is a half-close. It has an `error` listener that does nothing. */
  readonly stream: Duplex;
  readonly socket: SocketInfo;
  readonly transport: TransportName;
  /** A daemon sets it, to count the socket's traffic against its budget. */
  meter?: PacketMeter | undefined;
  /** For a connection that was dialled over TLS: when the other end's certificate ends. */
  readonly certificateEndsMs?: number | undefined;
  /**
   * The two ends, as a load balancer's or reverse proxy's header gives them if there was one. A
   * connection that was dialled through a proxy has the name that was asked for as its `remote`.
   */
  readonly remote: Endpoint;
  readonly local: Endpoint;
  /** Makes the connection fail if the other end vanishes while it is quiet. */
  keepAlive(): void;
  /** Call it at the end of input. If that end was really a reset, the stream then fails. */
  confirmEnd(): void;
  /** Closes the connection so that the other end sees an error, and drops what is queued. */
  reset(): void;
}

export interface ConnOptions {
  /** For a possible leg of a circuit: a paused stream buffers one read, and each stalled write ends in `drain`. */
  readonly unbuffered?: boolean;
}

export interface DialOptions extends ConnOptions {
  /** For the lookup, the connection and any handshakes together. */
  readonly timeoutMs: number;
  /** The URL of a proxy to go through. It resolves the host's name, so `allows` cannot apply. */
  readonly proxy?: string | undefined;
  /** Says which of the host's IP addresses may be dialled. By default all may. */
  readonly allows?: ((ip: string) => boolean) | undefined;
  readonly localAddress?: string | undefined;
  readonly localPort?: number | undefined;
  /** Lets a later dial use this connection's local port, as a punch does. */
  readonly sharesPort?: boolean;
  /** Destroys the connection, whether or not it has opened. */
  readonly signal?: AbortSignal | undefined;
}

export interface ListenOptions extends ConnOptions {
  /** Default: every address. */
  readonly host?: string | undefined;
  readonly port: number;
  readonly ipv6Only?: boolean;
  readonly accept: (conn: Conn) => void;
  /** Called when a connection cannot be accepted. */
  readonly failed: (error: Error) => void;
}

export interface Listener {
  readonly address: Endpoint;
  close(): void;
}

export interface Transport {
  /** `route` keeps its host name, which the transport resolves. A timeout has the code ETIMEDOUT. */
  dial(route: string, options: DialOptions): Promise<Conn>;
  listen(options: ListenOptions): Promise<Listener>;
}

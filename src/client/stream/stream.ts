import { Duplex } from 'node:stream';
import type { NodeId } from '../../wire/ids.js';
import type { Path } from './path.js';

export type Callback = (error?: Error | null) => void;

/** What a stream needs from the layer that carries it. */
export interface Carrier {
  readonly path: Pick<Path, 'info' | 'roundTripMs' | 'drop'> | undefined;
  readonly pathFault: unknown;
  readonly bytesRead: number;
  readonly bytesWritten: number;
  readonly room: number;
  readonly heldBytes: number;
  ping(): Promise<boolean>;
  read(): void;
  write(chunks: Buffer[], done: Callback): void;
  end(done: Callback): void;
  abandon(error: Error | null): void;
}

export interface RemotePeer {
  readonly id: NodeId;
  readonly publicKey: Buffer;
}

/**
 * A private, ordered stream between two keys, which outlives the connections that carry it. `finish`
 * means that the other end has every byte. It emits `path` when its path changes, is lost or returns.
 */
export class Stream extends Duplex {
  /** The other end, as proved by its key. */
  readonly remote: RemotePeer;
  /** At the host, the token with which the caller was accepted. */
  token: Buffer = Buffer.alloc(0);
  readonly #carrier: Carrier;

  constructor(remote: RemotePeer, carrier: Carrier) {
    super({ writableHighWaterMark: 256 * 1024, readableHighWaterMark: 64 * 1024 });
    this.remote = remote;
    this.#carrier = carrier;
  }

  get direct(): boolean {
    return this.#carrier.path?.info.direct ?? false;
  }

  /** The relay's `host:port`, or the other end's on a direct path. It is undefined while there is no path. */
  get route(): string | undefined {
    return this.#carrier.path?.info.route;
  }

  get roundTripMs(): number | undefined {
    return this.#carrier.path?.roundTripMs;
  }

  /** At a caller that has no path, why its last try to open one failed. */
  get pathFault(): unknown {
    return this.#carrier.pathFault;
  }

  get bytesRead(): number {
    return this.#carrier.bytesRead;
  }

  get bytesWritten(): number {
    return this.#carrier.bytesWritten;
  }

  /** The size of a write that would leave at once, or 0. The event `room` comes when there may be more. */
  get room(): number {
    return this.#carrier.room;
  }

  /** An estimate of the memory that it holds. The event `held` comes when the other end makes that grow. */
  get heldBytes(): number {
    return this.#carrier.heldBytes + this.writableLength + this.readableLength;
  }

  /** Resolves to true once the other end has shown that it is there, and to false if the stream is over first. */
  ping(): Promise<boolean> {
    return this.#carrier.ping();
  }

  /** Closes the present path. The stream stays open, and its caller opens another when it can. */
  dropPath(): void {
    this.#carrier.path?.drop();
  }

  /** Unlike Node's iterator, this leaves the stream open for a reply after its end. A `break` destroys it. */
  override async *[Symbol.asyncIterator](): NodeJS.AsyncIterator<Buffer> {
    try {
      yield* this.iterator({ destroyOnReturn: false });
    } finally {
      if (!this.readableEnded) this.destroy();
    }
  }

  override _read(): void {
    this.#carrier.read();
  }

  override _write(chunk: Buffer, _encoding: string, done: Callback): void {
    if (chunk.length > 0) this.#carrier.write([chunk], done);
    else done();
  }

  override _writev(writes: { chunk: Buffer }[], done: Callback): void {
    const chunks = writes.map(({ chunk }) => chunk).filter((chunk) => chunk.length > 0);
    if (chunks.length > 0) this.#carrier.write(chunks, done);
    else done();
  }

  override _final(done: Callback): void {
    this.#carrier.end(done);
  }

  override _destroy(error: Error | null, done: Callback): void {
    this.#carrier.abandon(error);
    done(error);
  }
}

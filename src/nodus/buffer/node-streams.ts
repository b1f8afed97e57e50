import { randomUUID } from 'node:crypto';
import type { Clock, Timer } from '../../util/clock.js';
import type { Output } from '../http/output.js';
import type { PeerSocket } from '../socket/peer-socket.js';
import { MAX_UNANSWERED, type Offers } from './offers.js';

const SILENCE_MS = 30_000;

type Context = Readonly<{ clock: Clock; offers: Offers }>;

export interface Wanted {
  readonly hash: string;
  readonly limitBytes: number;
  /** False if no size is recorded. `limitBytes` is then only the largest allowed shard size. */
  readonly isSizeKnown: boolean;
}

/** Passes one shard from a node's socket to an HTTP response, as it arrives. */
class NodeStream {
  readonly socket: PeerSocket;
  readonly #context: Context;
  readonly #wanted: Wanted;
  readonly #output: Output;
  readonly #onEnd: (hasBegun: boolean) => void;
  #isAccepted = false;
  #sentBytes = 0;
  #silence: Timer | undefined;

  constructor(
    context: Context,
    socket: PeerSocket,
    wanted: Wanted,
    output: Output,
    onEnd: (hasBegun: boolean) => void,
  ) {
    this.socket = socket;
    this.#context = context;
    this.#wanted = wanted;
    this.#output = output;
    this.#onEnd = onEnd;
    this.#awaitResult(MAX_UNANSWERED);
  }

  result(isOk: boolean): void {
    this.#isAccepted = isOk;
    if (isOk) this.#awaitMore();
    else this.end(false);
  }

  bytes(arrived: Buffer): void {
    if (!this.#isAccepted || arrived.length === 0) return;
    const { limitBytes, isSizeKnown } = this.#wanted;
    if (this.#sentBytes === 0) this.#output.beginShard(isSizeKnown ? limitBytes : undefined);
    // A copy, because a slice would keep all of the socket's read in memory.
    const bytes = Buffer.from(arrived.subarray(0, limitBytes - this.#sentBytes));
    this.#sentBytes += bytes.length;
    void this.#output.write(bytes);
    if (this.#sentBytes === limitBytes) this.end(true);
    else this.#awaitMore();
  }

  done(): void {
    this.end(!this.#wanted.isSizeKnown);
  }

  /** Once the response has begun, an incomplete shard can be signalled only by aborting the connection. */
  end(isWhole: boolean): void {
    this.#silence?.cancel();
    const hasBegun = this.#sentBytes > 0;
    this.#onEnd(hasBegun);
    if (hasBegun && isWhole) this.#output.end();
    else if (hasBegun) this.#output.abort();
  }

  /** Waits for the node's reply. The timeout is extended while the node is still fetching shards offered earlier. */
  #awaitResult(noticesAhead: number): void {
    const sinceMs = this.#context.clock.monotonicMs();
    this.#silence = this.#context.clock.after(SILENCE_MS, () => {
      const isBusy = this.#context.offers.wasActiveSince(this.socket.peer?.id ?? '', sinceMs);
      if (isBusy && noticesAhead > 0) this.#awaitResult(noticesAhead - 1);
      else this.end(false);
    });
  }

  #awaitMore(): void {
    this.#silence?.cancel();
    this.#silence = this.#context.clock.after(SILENCE_MS, () => this.end(false));
  }
}

/** The downloads in progress from nodes. They are buffered, so a slow client never blocks its node's socket. */
export class NodeStreams {
  readonly #byId = new Map<string, NodeStream>();

  /** Resolves to false if the node sent no byte, so that another source can be tried. */
  request(context: Context, socket: PeerSocket, wanted: Wanted, output: Output): Promise<boolean> {
    return new Promise((resolve) => {
      const request_id = randomUUID();
      const onClientLeft = (): void => stream.end(false);
      const stream = new NodeStream(context, socket, wanted, output, (hasBegun) => {
        output.response.off('close', onClientLeft);
        this.#byId.delete(request_id);
        resolve(hasBegun);
      });
      output.response.on('close', onClientLeft);
      this.#byId.set(request_id, stream);
      socket.send('shard_fetch_request', { request_id, object_id: wanted.hash });
    });
  }

  /** Returns the stream only to the node that was asked. */
  find(socket: PeerSocket, requestId: string): NodeStream | undefined {
    const stream = this.#byId.get(requestId);
    return stream?.socket.peer?.id === socket.peer?.id ? stream : undefined;
  }

  socketClosed(socket: PeerSocket): void {
    if (socket.peer?.kind !== 'node') return;
    for (const stream of this.#byId.values()) if (stream.socket === socket) stream.end(false);
  }
}

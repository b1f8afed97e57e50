import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { MessageChannel } from 'node:worker_threads';

/** Below this size, freeing by hand costs more than it saves. */
const WORTH_FREEING_BYTES = 32 * 1024;

const { port1: closedPort } = new MessageChannel();
closedPort.close();

const isPlainSocket = (stream: Duplex): boolean => stream.constructor === Socket;

/**
 * Frees a large chunk that was read from `from` and written to `to`, which leaves it empty. Node
 * allocates each read anew; freed at once, the same block serves the next read. Without this, bulk
 * relaying costs 50% more CPU with 3000 records in the heap, and 8 to 20% more with none.
 *
 * A plain socket keeps no reference to a chunk that it has emitted, and the kernel copies what it
 * writes. Any other stream may still use the chunk, so that is left to the garbage collector.
 */
export function freeChunk({ buffer, length }: Buffer, from: Duplex, to: Duplex): void {
  // A chunk that is a slice of a larger buffer may share that buffer with other chunks.
  if (length < WORTH_FREEING_BYTES || length !== buffer.byteLength) return;
  if (!isPlainSocket(from) || !isPlainSocket(to) || to.writableLength > 0) return;
  // Transferring a buffer to a closed port is the only way to free it on Node 20.
  closedPort.postMessage(0, [buffer as ArrayBuffer]);
}

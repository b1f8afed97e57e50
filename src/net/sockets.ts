import type { Socket } from 'node:net';

/**
 * Options for any socket that may become a leg of a circuit. With a high-water mark of one byte, a
 * paused socket buffers a single read. A higher mark would let a peer queue thousands of one-byte
 * chunks, at hundreds of bytes each. The low mark also makes every stalled write end in `drain`.
 */
export const CIRCUIT_SOCKET = { allowHalfOpen: true, noDelay: true, highWaterMark: 1 };

/** After this much silence the kernel probes the peer, and gives up on it about 10 s later. */
export const KEEPALIVE_MS = 30_000;

/** Node's largest single read. A paused socket still takes in one more read. */
export const READ_BYTES = 64 * 1024;

/** Closes a socket, and makes the kernel drop what it has queued. */
export function reset(socket: Socket): void {
  // libuv cannot reset a socket while it is being shut down, and Node would then leak it.
  const isShuttingDown =
    socket.writableEnded && !socket.writableFinished && socket.writableLength === 0;
  if (isShuttingDown || socket.destroyed) socket.destroy();
  else socket.resetAndDestroy();
}

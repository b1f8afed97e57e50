import type { Socket } from 'node:net';
import type { Clock } from '../util/clock.js';

/** Both sockets of an ended circuit must be released within 5 s. */
const LINGER_MS = 4500;

/**
 * Closes a socket without losing what was written to it. Closing with input unread sends a reset,
 * which discards undelivered output; so input is read and dropped until the peer closes too.
 */
export function closeAfterFlush(socket: Socket, clock: Clock, lingerMs = LINGER_MS): void {
  if (socket.destroyed) return;
  const isFlushed = socket.readableEnded && socket.writableLength === 0;
  if (isFlushed || socket.bytesWritten === 0) {
    socket.destroy();
    return;
  }
  const timer = clock.after(lingerMs, () => socket.destroy());
  socket.once('close', () => timer.cancel());
  socket.end().resume();
}

import type { Socket } from 'node:net';
import type { AdminReply } from '../../admin/protocol.js';

const MAX_REQUEST_BYTES = 4096;
const TIMEOUT_MS = 10_000;

/** Reads one request up to the client's half-close, and writes its answer. */
export function serveRequest(
  socket: Socket,
  answer: (request: string) => Promise<AdminReply>,
): void {
  let request = '';
  socket.setEncoding('utf8').setTimeout(TIMEOUT_MS, () => socket.destroy());
  socket.on('data', (text: string) => {
    request += text;
    if (socket.bytesRead > MAX_REQUEST_BYTES) socket.destroy();
  });
  socket.on('end', () => {
    // The time limit is for the client, not for the work.
    socket.setTimeout(0);
    void answer(request).then((reply) => socket.setTimeout(TIMEOUT_MS).end(JSON.stringify(reply)));
  });
}

import { once } from 'node:events';
import { chmod, rm } from 'node:fs/promises';
import { createServer, type Socket } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import type { AdminReply } from '../../admin/protocol.js';
import { openSocketFolder } from '../../net/unix-socket.js';
import { ignore } from '../../util/errors.js';

const MAX_CONNECTIONS = 16;
const MAX_REQUEST_BYTES = 4096;
const TIMEOUT_MS = 10_000;

type Answer = (request: string) => Promise<AdminReply>;

/** Resolves to a function that closes the socket. Only the daemon's own user, and root, can connect. */
export async function serveSocket(
  dir: string,
  file: string,
  answer: Answer,
): Promise<() => Promise<void>> {
  const folder = await openSocketFolder(dir);
  let isPrivate = false;
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    // A client that came before the mode was set may be anybody.
    if (!isPrivate) socket.destroy();
    clients.add(socket.on('close', () => clients.delete(socket)));
    serve(socket, answer);
  });
  server.on('error', ignore).maxConnections = MAX_CONNECTIONS;
  const close = async (): Promise<void> => {
    server.close();
    for (const socket of clients) socket.destroy();
    await folder.close();
  };
  try {
    const path = folder.pathOf(file);
    // This daemon has locked the state, so an existing socket was left by a killed one.
    await rm(path, { force: true });
    await once(server.listen(path), 'listening');
    await chmod(path, 0o600);
    await setImmediate();
    isPrivate = true;
    return close;
  } catch (error) {
    await close();
    throw error;
  }
}

function serve(socket: Socket, answer: Answer): void {
  let request = '';
  socket
    .setEncoding('utf8')
    .setTimeout(TIMEOUT_MS, () => socket.destroy())
    .on('error', ignore);
  socket.on('data', (text: string) => {
    request += text;
    if (socket.bytesRead > MAX_REQUEST_BYTES) socket.destroy();
  });
  socket.on('end', () => void answer(request).then((reply) => socket.end(JSON.stringify(reply))));
}

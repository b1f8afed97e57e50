import { once } from 'node:events';
import { chmod, open, rm } from 'node:fs/promises';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { ignore } from '../util/errors.js';

const MAX_CONNECTIONS = 16;

/** Node silently truncates a longer socket path. This is the lowest limit among the supported systems. */
const MAX_PATH_BYTES = 103;

/** Opens a folder, so that Unix sockets in it have short paths. Close it after the sockets. */
export async function openSocketFolder(dir: string) {
  const folder = await open(dir);
  const shortDir = process.platform === 'linux' ? `/proc/self/fd/${folder.fd}` : dir;
  return {
    pathOf(file: string): string {
      const path = join(shortDir, file);
      if (Buffer.byteLength(path) <= MAX_PATH_BYTES) return path;
      throw new Error(`${join(dir, file)} is too long a path for a socket`);
    },
    close: () => folder.close(),
  };
}

export type SocketFolder = Awaited<ReturnType<typeof openSocketFolder>>;

/**
 * Listens on a socket that only this user and root can use, and resolves to a function that closes it.
 * The caller must have locked `dir`.
 */
export async function listenPrivately(
  dir: string,
  file: string,
  serve: (socket: Socket) => void,
): Promise<() => Promise<void>> {
  const folder = await openSocketFolder(dir);
  let isPrivate = false;
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    // A client that connected before the chmod could be any user.
    if (!isPrivate) socket.destroy();
    clients.add(socket.on('close', () => clients.delete(socket)));
    serve(socket.on('error', ignore));
  });
  server.on('error', ignore).maxConnections = MAX_CONNECTIONS;
  const close = async (): Promise<void> => {
    server.close();
    for (const socket of clients) socket.destroy();
    await folder.close();
  };
  try {
    const path = folder.pathOf(file);
    // An existing socket was left by a killed process.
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

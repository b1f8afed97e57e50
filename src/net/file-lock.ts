// Stops two processes from using the same files. Node has no flock, so each listens on its own Unix
// socket in the folder, then connects to the others. A dead process's socket refuses the connection.
import { createHash, randomBytes, randomInt } from 'node:crypto';
import { once } from 'node:events';
import { readdir, rm } from 'node:fs/promises';
import { connect, createServer, type Server } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { openSocketFolder, type SocketFolder } from './unix-socket.js';
import { StartError, ignore } from '../util/errors.js';

/** Two processes that start together can each see the other. Both then try again, at different times. */
const ATTEMPTS = 4;

/** Resolves to a function that releases the lock. If another process holds it, throws a StartError with that text. */
export async function lockFile(
  dir: string,
  name: string,
  heldText: (pid: number) => string,
): Promise<() => Promise<void>> {
  const prefix = `lock-${createHash('sha256').update(name).digest('hex').slice(0, 8)}-`;
  const folder = await openSocketFolder(dir);
  const own = `${prefix}${process.pid}-${randomBytes(4).toString('hex')}`;
  const server = createServer((socket) => socket.destroy()).on('error', ignore);
  const release = async (): Promise<void> => {
    await close(server);
    await folder.close();
  };
  try {
    for (let attempt = 1; ; attempt++) {
      await once(server.listen({ path: folder.pathOf(own), writableAll: true }), 'listening');
      const others = (await readdir(dir)).filter((file) => file.startsWith(prefix) && file !== own);
      const holder = await findLive(folder, others);
      if (!holder) return release;
      if (attempt === ATTEMPTS)
        throw new StartError(heldText(parseInt(holder.slice(prefix.length))));
      await close(server);
      await sleep(randomInt(100));
    }
  } catch (error) {
    await release();
    throw error;
  }
}

const close = (server: Server): Promise<unknown> => new Promise((resolve) => server.close(resolve));

/** Returns the first socket that something listens on, and removes the dead ones found before it. */
async function findLive(
  folder: SocketFolder,
  files: readonly string[],
): Promise<string | undefined> {
  for (const file of files) {
    const socket = connect(folder.pathOf(file));
    const fault = await once(socket, 'connect').then(
      () => undefined,
      (error: unknown) => (error as NodeJS.ErrnoException).code,
    );
    socket.destroy();
    if (fault !== 'ECONNREFUSED' && fault !== 'ENOENT') return file;
    await rm(folder.pathOf(file), { force: true });
  }
  return undefined;
}

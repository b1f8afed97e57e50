import { open } from 'node:fs/promises';
import { join } from 'node:path';

/** Node silently cuts a longer path. This is the least that the supported systems allow. */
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

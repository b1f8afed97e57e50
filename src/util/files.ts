import { lchown, mkdir, open, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';

/** Returns undefined if the file does not exist, and throws on any other failure. */
export async function readIfPresent(path: string): Promise<Buffer | undefined> {
  try {
    return await readFile(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

/** False if the working folder has been deleted. */
export function hasWorkingDir(): boolean {
  try {
    return Boolean(process.cwd());
  } catch {
    return false;
  }
}

/** After a crash or a power cut, `path` holds either the old content or all of the new. */
export async function writeAtomically(
  path: string,
  content: string | Uint8Array | Iterable<Uint8Array>,
  owner?: { readonly uid: number; readonly gid: number },
): Promise<void> {
  const staged = `${path}.tmp`;
  // In a deleted working folder, Node's recursive mkdir of a relative path can loop for ever.
  await mkdir(resolve(dirname(path)), { recursive: true, mode: 0o700 });
  await rm(staged, { force: true });
  try {
    await writeFile(staged, content, { mode: 0o600, flag: 'wx', flush: true });
    if (owner) await lchown(staged, owner.uid, owner.gid);
    await replaceFile(staged, path);
  } finally {
    await rm(staged, { force: true });
  }
}

/** Renames a file, and waits until the rename is on disk. */
export async function replaceFile(staged: string, path: string): Promise<void> {
  await rename(staged, path);
  await syncFolder(dirname(path));
}

/** Waits until the folder's list of names is on disk. */
export async function syncFolder(path: string): Promise<void> {
  // Windows cannot sync a folder.
  if (process.platform === 'win32') return;
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

/** Set aside for Node itself, state files, outgoing connections and name look-ups. */
const SPARE_DESCRIPTORS = 96;

/** How many descriptors connections may use, after `reserved`. Node has already raised the soft limit. */
export async function freeDescriptors(reserved = 0): Promise<number> {
  const limits = await readIfPresent('/proc/self/limits');
  const limit = Number(/^Max open files +(\d+)/m.exec(String(limits))?.[1] ?? Infinity);
  return Math.max(limit - SPARE_DESCRIPTORS - reserved, limit / 4);
}

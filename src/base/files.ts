import { mkdir, open, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join, parse } from 'node:path';

/** Undefined where there is no such file; any other failure is thrown. */
export async function readIfPresent(path: string): Promise<Buffer | undefined> {
  try {
    return await readFile(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

/** After a crash or a power cut, `path` holds either the old content or all of the new. */
export async function writeAtomically(
  path: string,
  content: string | Uint8Array | Iterable<Uint8Array>,
): Promise<void> {
  const staged = `${path}.tmp`;
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await rm(staged, { force: true });
  try {
    await writeFile(staged, content, { mode: 0o600, flag: 'wx', flush: true });
    await replaceFile(staged, path);
  } finally {
    await rm(staged, { force: true });
  }
}

/** A rename that has reached the disk. */
export async function replaceFile(staged: string, path: string): Promise<void> {
  await rename(staged, path);
  const directory = await open(dirname(path));
  await directory.sync().finally(() => directory.close());
}

/** Named after the identity file, so that two daemons can share a directory. */
export function besideIdentity(identityFile: string, suffix: string): string {
  const { dir, name } = parse(identityFile);
  return join(dir, `${name}.${suffix}`);
}

// Copies the data as of one moment into a new folder, which can serve as `data_dir`.
import { randomBytes } from 'node:crypto';
import { constants, existsSync } from 'node:fs';
import { copyFile, mkdir, open, rm } from 'node:fs/promises';
import { join, resolve, sep } from 'node:path';
import { StartError, messageOf } from '../../util/errors.js';
import { replaceFile, syncFolder } from '../../util/files.js';
import { BadDatabase, bufferIn, databaseIn, openChecked, walIn } from '../store/data-folder.js';
import { codeOf } from '../store/database.js';
import { withData } from './access.js';

/** Returns false if there is no such file. */
async function copyToDisk(from: string, to: string): Promise<boolean> {
  try {
    await copyFile(from, to, constants.COPYFILE_FICLONE);
  } catch (error) {
    if (codeOf(error) === 'ENOENT' && !existsSync(from)) return false;
    throw error;
  }
  const file = await open(to);
  try {
    // The copy has the mode of the original, which may have been made read-only or public.
    await file.chmod(0o600);
    await file.sync();
  } finally {
    await file.close();
  }
  return true;
}

/**
 * Copies a database that nothing changes meanwhile, checks the copy, and copies the shards that it names.
 * With `isHeld`, a running relay has left the main file complete, and is writing to the log beside it.
 */
export async function copyData(
  from: string,
  to: string,
  isHeld = false,
): Promise<{ shards: number; missing: number }> {
  await mkdir(bufferIn(to), { recursive: true, mode: 0o700 });
  await copyToDisk(databaseIn(from), databaseIn(to));
  if (!isHeld) await copyToDisk(walIn(from), walIn(to));
  const db = openChecked(to);
  if (!db.has("SELECT 1 FROM sqlite_schema WHERE name = 'locations'"))
    throw new BadDatabase("is empty, or not a relay's");
  const buffers = db.all<{ buffer_id: string }>(
    'SELECT DISTINCT buffer_id FROM locations WHERE buffer_id IS NOT NULL',
  );
  db.close();
  let shards = 0;
  for (const { buffer_id: id } of buffers)
    if (await copyToDisk(join(bufferIn(from), id), join(bufferIn(to), id))) shards++;
  await syncFolder(bufferIn(to));
  await syncFolder(to);
  return { shards, missing: buffers.length - shards };
}

export const countOf = (shards: number): string =>
  `${shards} buffered ${shards === 1 ? 'shard' : 'shards'}`;

const isInside = (path: string, dir: string): boolean =>
  `${resolve(path)}${sep}`.startsWith(resolve(dir) + sep);

export async function backUp(dir: string, target: string): Promise<string> {
  if (existsSync(target)) throw new StartError(`${target} exists already: name a new folder`);
  if (isInside(target, dir)) throw new StartError('the backup must be outside the data folder');
  return withData(dir, async (relay) => {
    const staged = `${resolve(target)}.partial-${randomBytes(4).toString('hex')}`;
    try {
      await relay?.ask('hold');
      const { shards, missing } = await copyData(dir, staged, relay !== undefined);
      await relay?.ask('ping');
      await replaceFile(staged, resolve(target));
      const lost = missing > 0 ? ` The data folder lacks ${countOf(missing)}.` : '';
      return `Backed up the database and ${countOf(shards)} to ${target}.${lost}`;
    } catch (error) {
      await rm(staged, { recursive: true, force: true }).catch(() => undefined);
      // A relay that stops changes the file, which then looks damaged.
      await relay?.ask('ping');
      const subject = error instanceof BadDatabase ? `${databaseIn(dir)} ` : '';
      throw new StartError(`the backup failed: ${subject}${messageOf(error)}`);
    }
  });
}

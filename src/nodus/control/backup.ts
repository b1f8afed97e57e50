// Copies the data as of one moment into a new folder, which can serve as `data_dir`.
import { randomBytes } from 'node:crypto';
import { constants, createReadStream, existsSync } from 'node:fs';
import { copyFile, mkdir, open, rm } from 'node:fs/promises';
import { join, resolve, sep } from 'node:path';
import { blake3 } from '@noble/hashes/blake3.js';
import { StartError } from '../../util/errors.js';
import { replaceFile, syncFolder } from '../../util/files.js';
import {
  BadDatabase,
  bufferIn,
  databaseIn,
  describeFault,
  openChecked,
  walIn,
} from '../store/data-folder.js';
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

async function hashOfFile(path: string): Promise<string> {
  const hash = blake3.create();
  for await (const chunk of createReadStream(path) as AsyncIterable<Buffer>) hash.update(chunk);
  return Buffer.from(hash.digest()).toString('hex');
}

/**
 * Copies a database that nothing changes meanwhile, checks the copy, and copies the shards that it names.
 * `lost` has the buffers that are missing or damaged, and so are left out.
 * With `isHeld`, a running relay has left the main file complete, and is writing to the log beside it.
 */
export async function copyData(
  from: string,
  to: string,
  isHeld = false,
): Promise<{ shards: number; lost: string[] }> {
  await mkdir(bufferIn(to), { recursive: true, mode: 0o700 });
  await copyToDisk(databaseIn(from), databaseIn(to));
  if (!isHeld) await copyToDisk(walIn(from), walIn(to));
  const db = openChecked(to);
  if (!db.has("SELECT 1 FROM sqlite_schema WHERE name = 'locations'"))
    throw new BadDatabase("is empty, or not a relay's");
  const buffers = db.all<{ buffer_id: string; hash: string }>(
    'SELECT DISTINCT buffer_id, hash FROM locations WHERE buffer_id IS NOT NULL',
  );
  db.close();
  const lost: string[] = [];
  for (const { buffer_id: id, hash } of buffers) {
    const copy = join(bufferIn(to), id);
    if ((await copyToDisk(join(bufferIn(from), id), copy)) && (await hashOfFile(copy)) === hash)
      continue;
    await rm(copy, { force: true });
    lost.push(id);
  }
  await syncFolder(bufferIn(to));
  await syncFolder(to);
  return { shards: buffers.length - lost.length, lost };
}

export const countOf = (shards: number): string =>
  `${shards} buffered ${shards === 1 ? 'shard' : 'shards'}`;

export const describeLost = ({ length }: readonly string[]): string[] =>
  length > 0 ? [`Missing or damaged, and to be uploaded again: ${countOf(length)}.`] : [];

const isInside = (path: string, dir: string): boolean =>
  `${resolve(path)}${sep}`.startsWith(resolve(dir) + sep);

export async function backUp(dir: string, target: string): Promise<string> {
  if (existsSync(target)) throw new StartError(`${target} exists already: name a new folder`);
  if (isInside(target, dir)) throw new StartError('the backup must be outside the data folder');
  const { shards, lost } = await withData(dir, async (relay) => {
    const staged = `${resolve(target)}.partial-${randomBytes(4).toString('hex')}`;
    await relay?.ask('hold');
    try {
      const copied = await copyData(dir, staged, relay !== undefined);
      await relay?.ask('ping');
      await replaceFile(staged, resolve(target));
      return copied;
    } catch (error) {
      await rm(staged, { recursive: true, force: true }).catch(() => undefined);
      // This throws if the relay has stopped. Stopping writes to the file, so the copy may only look damaged.
      await relay?.ask(error instanceof BadDatabase ? 'report-damage' : 'ping');
      throw new StartError(`the backup failed: ${describeFault(dir, error)}`);
    }
  });
  const summary = `Backed up the database and ${countOf(shards)} to ${target}.`;
  if (lost.length > 0) throw new StartError([summary, ...describeLost(lost)].join(' '));
  return summary;
}

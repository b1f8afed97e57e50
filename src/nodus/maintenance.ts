// What the operator does to the data folder from the host, whether or not the relay is running.
import { randomBytes } from 'node:crypto';
import { constants, existsSync } from 'node:fs';
import { copyFile, mkdir, open, rm, stat } from 'node:fs/promises';
import { join, resolve, sep } from 'node:path';
import type { Clock } from '../util/clock.js';
import { StartError, messageOf } from '../util/errors.js';
import { replaceFile, syncFolder } from '../util/files.js';
import { hashPassword } from './passwords.js';
import { Accounts } from './store/accounts.js';
import {
  Lock,
  bufferIn,
  bufferedIds,
  copyDatabase,
  databaseIn,
  openDatabase,
} from './store/data-folder.js';

const LOCK_WAIT_MS = 2000;

/** Files that root made there would be closed to the relay. */
async function requireData(dir: string): Promise<void> {
  const { uid } = await stat(databaseIn(dir)).catch((error: unknown) => {
    throw new StartError(
      `cannot find the database in ${resolve(dir)}: ${messageOf(error)}. Give --data-dir, or run this in the relay's working folder`,
    );
  });
  if (uid !== (process.getuid?.() ?? uid))
    throw new StartError(
      `${resolve(dir)} belongs to another user: run this as that user, for instance with sudo -u`,
    );
}

async function syncFile(path: string): Promise<void> {
  const file = await open(path, 'r+');
  await file.sync().finally(() => file.close());
}

/** Copies the data as of one moment into a new folder, which can serve as `data_dir`. Returns how many shards it has. */
export async function backUp(dir: string, target: string): Promise<number> {
  await requireData(dir);
  if (existsSync(target)) throw new StartError(`${target} exists already: name a new folder`);
  if (`${resolve(target)}${sep}`.startsWith(resolve(dir) + sep))
    throw new StartError('the backup must be outside the data folder');
  // While it is held, the relay removes no shard.
  const lock = new Lock(dir, 'backup');
  if (!lock.take(LOCK_WAIT_MS)) throw new StartError('another backup is running');
  const staged = `${resolve(target)}.partial-${randomBytes(4).toString('hex')}`;
  try {
    await mkdir(bufferIn(staged), { recursive: true, mode: 0o700 });
    copyDatabase(dir, staged);
    const ids = bufferedIds(staged);
    for (const id of ids) {
      await copyFile(
        join(bufferIn(dir), id),
        join(bufferIn(staged), id),
        constants.COPYFILE_FICLONE,
      );
      await syncFile(join(bufferIn(staged), id));
    }
    await syncFile(databaseIn(staged));
    await syncFolder(bufferIn(staged));
    await syncFolder(staged);
    await replaceFile(staged, resolve(target));
    return ids.length;
  } catch (error) {
    await rm(staged, { recursive: true, force: true }).catch(() => undefined);
    throw new StartError(`the backup failed: ${messageOf(error)}`);
  } finally {
    lock.release();
  }
}

/** Gives the account a random password, which it returns, and revokes its logins. */
export async function resetPassword(dir: string, email: string, clock: Clock): Promise<string> {
  await requireData(dir);
  const db = openDatabase(dir);
  const accounts = new Accounts(db, clock);
  const account = accounts.byEmail(email.trim().toLowerCase());
  if (!account)
    throw new StartError('no account has that email; "nodus-relay accounts" lists them');
  const password = randomBytes(15).toString('base64url');
  const hash = await hashPassword(password);
  db.transaction(() => {
    accounts.setPassword(account.id, hash);
    accounts.revokeLogins(account.id);
  });
  return password;
}

export async function listEmails(dir: string, clock: Clock): Promise<string[]> {
  await requireData(dir);
  const accounts = new Accounts(openDatabase(dir), clock);
  return accounts.ids().map((id) => accounts.get(id).email);
}

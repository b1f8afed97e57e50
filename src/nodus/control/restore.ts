// Puts a backup in the place of the data, without letting back in anyone who was shut out since.
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, statSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { systemClock } from '../../util/clock.js';
import { StartError, messageOf } from '../../util/errors.js';
import { syncFolder } from '../../util/files.js';
import type { Context } from '../context.js';
import { changeCredentials, deleteAccount, revokePeer } from '../revocation.js';
import type { Settings } from '../settings.js';
import { Accounts } from '../store/accounts.js';
import {
  BadDatabase,
  bufferIn,
  databaseIn,
  explainFailure,
  hasDatabase,
  openExisting,
  restoringIn,
  walIn,
} from '../store/data-folder.js';
import { codeOf } from '../store/database.js';
import { migrate } from '../store/migrations.js';
import { Peers } from '../store/peers.js';
import { reachOrLock, requireOwner, withContext } from './access.js';
import { copyData, countOf, describeLost } from './backup.js';
import { describePeer } from './verbs.js';

const KINDS = ['device', 'node'] as const;

/** Reads who may get in, and who may not, from the database that is being replaced. Damage in its other tables does not matter. */
function readAccess(dir: string) {
  const db = openExisting(dir);
  migrate(db);
  const [accounts, peers] = [new Accounts(db, systemClock), new Peers(db, systemClock)];
  const access = {
    deletedIds: accounts.deletedIds(),
    accounts: accounts.ids().map((id) => ({
      account: accounts.get(id),
      logins: new Set(accounts.logins(id).map(({ digest }) => digest)),
      revoked: KINDS.flatMap((kind) => peers.list(id, kind)).filter(
        (peer) => peer.revoked_at !== null,
      ),
    })),
  };
  db.close();
  return access;
}

function carryOver(context: Context, access: ReturnType<typeof readAccess>): void {
  const { accounts, peers } = context;
  for (const id of access.deletedIds) deleteAccount(context, id);
  for (const { account, logins, revoked } of access.accounts) {
    const { id, password_hash, recovery_public_key, credentials_changed_at: changedAtMs } = account;
    if (changedAtMs >= (accounts.find(id)?.credentials_changed_at ?? Infinity))
      changeCredentials(context, id, { password_hash, recovery_public_key }, changedAtMs);
    if (!accounts.find(id)) continue;
    for (const login of accounts.logins(id))
      if (!logins.has(login.digest)) accounts.revokeLogin(login);
    for (const peer of revoked) {
      // One that the backup does not know is added, so that a rebuild drops its key envelopes.
      if (!peers.find(peer.id)) peers.addCopy(peer);
      if (peers.findIn(id, peer.kind, peer.id)) revokePeer(context, peer);
    }
  }
}

/** Brings the copy's access up to date, and returns the lines to print. */
function prepare(context: Context, dir: string, lost: readonly string[]): string[] {
  const { db, accounts, peers, pairings, catalogs } = context;
  let access: ReturnType<typeof readAccess> | undefined;
  let outcome = 'Revocations, logouts and new passwords since the backup still hold.';
  try {
    access = readAccess(dir);
  } catch (error) {
    if (codeOf(error) === 'SQLITE_BUSY') throw explainFailure(dir, error);
    const cause =
      error instanceof BadDatabase ? error.message : `cannot be read (${messageOf(error)})`;
    outcome = `The old database ${cause}, so devices, nodes, logins and passwords are as they were at the backup.`;
  }
  db.transaction(() => {
    for (const bufferId of lost) catalogs.forgetBuffer(bufferId);
    if (access) carryOver(context, access);
    // A code that was unspent at the backup may have been spent since.
    for (const id of accounts.ids()) pairings.revoke(id);
  });
  const active = KINDS.flatMap((kind) =>
    accounts
      .ids()
      .flatMap((id) => peers.list(id, kind))
      .filter(({ revoked_at }) => revoked_at === null)
      .map((peer) => `  ${kind.padEnd(6)}  ${describePeer(context, peer)}`),
  );
  return [outcome, 'These are active. Revoke any that should not be:', ...active];
}

/** The folder itself stays, since it may be a mount point. A start refuses it for as long as it has no database. */
async function swapIn(dir: string, staged: string): Promise<string> {
  const time = new Date().toISOString().replace(/:|\.\d+Z/g, '');
  const kept = mkdtempSync(join(dir, `replaced-${time}-`));
  for (const pathIn of [databaseIn, walIn, bufferIn])
    if (existsSync(pathIn(dir))) renameSync(pathIn(dir), pathIn(kept));
  await syncFolder(kept);
  for (const pathIn of [bufferIn, databaseIn]) renameSync(pathIn(staged), pathIn(dir));
  await syncFolder(dir);
  return kept;
}

export async function restore(settings: Settings, backup: string): Promise<string> {
  const dir = settings.data_dir;
  const staged = restoringIn(dir);
  if (['', 'restoring'].includes(relative(dir, backup)))
    throw new StartError('name a backup, and not the data folder');
  try {
    if (!hasDatabase(backup)) throw new StartError(`${backup} is no backup: it has no relay.db`);
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    requireOwner(dir, statSync(existsSync(databaseIn(dir)) ? databaseIn(dir) : dir).uid);
    if (await reachOrLock(dir)) throw new StartError('the relay is running: stop it first');
    rmSync(staged, { recursive: true, force: true });
  } catch (error) {
    throw explainFailure(dir, error);
  }

  let lines: string[];
  let copied: Awaited<ReturnType<typeof copyData>>;
  try {
    copied = await copyData(backup, staged);
    lines = await withContext({ ...settings, data_dir: staged }, (context) =>
      prepare(context, dir, copied.lost),
    );
  } catch (error) {
    rmSync(staged, { recursive: true, force: true });
    const subject = error instanceof BadDatabase ? `${databaseIn(backup)} ` : '';
    throw new StartError(`nothing is restored: ${subject}${messageOf(error)}`);
  }
  const kept = await swapIn(dir, staged).catch((error: unknown) => {
    throw new StartError(`the restore is not complete, so run it again: ${messageOf(error)}`);
  });
  rmSync(staged, { recursive: true });
  return [
    `Restored the database and ${countOf(copied.shards)} from ${backup}.`,
    ...describeLost(copied.lost),
    `What it replaces is in ${resolve(kept)}.`,
    ...lines,
    "Start the relay. Then call POST /rebuild with each account's login: its primary node brings back what happened since the backup.",
  ].join('\n');
}

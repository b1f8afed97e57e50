// Replaces the data with a backup, and tells the operator what remains to be done.
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { StartError, messageOf } from '../../util/errors.js';
import { syncFolder } from '../../util/files.js';
import { printable } from '../../util/text.js';
import type { Context } from '../context.js';
import type { Settings } from '../settings.js';
import {
  BadDatabase,
  bufferIn,
  databaseIn,
  describeFault,
  explainFailure,
  restoringIn,
  walIn,
} from '../store/data-folder.js';
import { codeOf } from '../store/database.js';
import { reachOrLock, requireOwner, withContext } from './access.js';
import { copyData, countOf, describeLost } from './backup.js';
import { carryOver, readAccess, type Access } from './carry-over.js';
import { describePeer } from './verbs.js';

const KEPT_PREFIX = 'replaced-';

/** Returns the folder's accounts, logins and peers, or a message if its database cannot be read. */
function tryReadAccess(dir: string): Access | string {
  try {
    return readAccess(dir);
  } catch (error) {
    if (codeOf(error) === 'SQLITE_BUSY') throw explainFailure(dir, error);
    return error instanceof BadDatabase ? error.message : `cannot be read (${messageOf(error)})`;
  }
}

const listed = (title: string, lines: readonly string[]): string[] =>
  lines.length > 0 ? [title, ...lines.map((line) => `  ${line}`)] : [];

/** The accounts, and the active devices and nodes, that the restored data lacks. */
function dropped({ accounts, peers }: Context, replaced: Access): string[] {
  return replaced.accounts.flatMap(({ account, peers: later }) => {
    if (!accounts.find(account.id)) return printable(`account  ${account.email}`);
    return later
      .filter(({ id, revoked_at }) => revoked_at === null && !peers.find(id))
      .map(({ id, kind }) => printable(`${kind}  ${id}  ${account.email}`));
  });
}

/** Applies later revocations and password changes to the restored copy, and returns the lines to print. */
function prepare(context: Context, dir: string, lost: readonly string[]): string[] {
  const { db, accounts, peers, catalogs } = context;
  const replaced = tryReadAccess(dir);
  // Also read the databases that earlier restores set aside. They have the accounts that those restores
  // dropped, and are the only source if a restore was interrupted.
  const keptEarlier = readdirSync(dir)
    .filter((name) => name.startsWith(KEPT_PREFIX))
    .sort()
    .reverse()
    .map((name) => tryReadAccess(join(dir, name)));
  const sources = [replaced, ...keptEarlier].filter((source) => typeof source !== 'string');
  const knownIds = new Set(
    sources.flatMap((source) => [
      ...source.deletedIds,
      ...source.accounts.map(({ account }) => account.id),
    ]),
  );
  const unknown = accounts.ids().filter((id) => !knownIds.has(id));
  db.transaction(() => {
    for (const bufferId of lost) catalogs.forgetBuffer(bufferId);
    carryOver(context, sources);
  });
  const active = accounts
    .ids()
    .flatMap((id) => peers.all(id))
    .filter(({ revoked_at }) => revoked_at === null)
    .map((peer) => `${peer.kind}  ${describePeer(context, peer)}`);
  const doubtful = typeof replaced === 'string' ? accounts.ids() : unknown;
  const cause = typeof replaced === 'string' ? replaced : 'does not know every account';
  return [
    ...listed(
      `The old database ${cause}, so revocations, logouts and new passwords since the backup may be lost for:`,
      doubtful.map((id) => printable(accounts.get(id).email)),
    ),
    ...(doubtful.length > 0
      ? []
      : ['Revocations, logouts and new passwords since the backup still hold.']),
    ...listed('These are active. Revoke any that should not be:', active),
    ...listed(
      'These came after the backup, and must register, log in or be paired again:',
      typeof replaced === 'string' ? [] : dropped(context, replaced),
    ),
  ];
}

/** Warns of shards that only the replaced buffer has, since no node may have fetched them yet. */
function describeLeftBehind(dir: string, kept: string): string[] {
  const restored = new Set(readdirSync(bufferIn(dir)));
  const names = existsSync(bufferIn(kept)) ? readdirSync(bufferIn(kept)) : [];
  const { length } = names.filter((name) => !restored.has(name));
  return length > 0
    ? [
        `That has ${countOf(length)} from after the backup, which no node may have: upload those files again.`,
      ]
    : [];
}

/** Swaps the contents, since the folder may be a mount point. The relay refuses to start until the database is in. */
async function swapIn(dir: string, staged: string): Promise<string> {
  const time = new Date().toISOString().replaceAll(':', '');
  const kept = mkdtempSync(join(dir, `${KEPT_PREFIX}${time}-`));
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
    if (!existsSync(databaseIn(backup)))
      throw new StartError(`${backup} is no backup: name a folder that has relay.db`);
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
    throw new StartError(`nothing is restored: ${describeFault(backup, error)}`);
  }
  const kept = await swapIn(dir, staged).catch((error: unknown) => {
    throw new StartError(`the restore is not complete, so run it again: ${messageOf(error)}`);
  });
  rmSync(staged, { recursive: true });
  const hasKept = readdirSync(kept).length > 0;
  if (!hasKept) rmSync(kept, { recursive: true });
  return [
    `Restored the database and ${countOf(copied.shards)} from ${backup} into ${resolve(dir)}.`,
    ...describeLost(copied.lost),
    hasKept
      ? `What it replaces is in ${resolve(kept)}.`
      : 'That folder had no data. If the relay keeps its data elsewhere, give --data-dir.',
    ...describeLeftBehind(dir, kept),
    ...lines,
    "Start the relay. Then have each account's owner call POST /rebuild: its primary node brings back what happened since the backup.",
  ].join('\n');
}

// A command is a list of steps, so that a dry run prints the very list that a real run follows.
import { existsSync, readFileSync } from 'node:fs';
import { copyFile, mkdir, open, rm, symlink } from 'node:fs/promises';
import { dirname } from 'node:path';
import { StartError, messageOf } from '../../util/errors.js';
import { replaceFile } from '../../util/files.js';
import { UNIT, UNIT_TEXT } from './layout.js';

export type Step = readonly [says: string, work: () => unknown];

export const when = (isNeeded: boolean, ...step: Step): Step[] => (isNeeded ? [step] : []);

export function printPlan(steps: readonly Step[], obstacles: readonly string[]): void {
  console.log('This is a dry run, and changes nothing. The steps would be:');
  for (const [says] of steps) console.log(`- ${says}`);
  if (obstacles.length > 0)
    console.log(['A real run would be refused:', ...obstacles].join('\n  '));
}

/** `undo` runs if a step fails, and what it resolves to is added to the error. */
export async function carryOut(
  steps: readonly Step[],
  obstacles: readonly string[],
  undo?: () => Promise<string | undefined>,
) {
  if (obstacles.length > 0)
    throw new StartError(['nothing was changed:', ...obstacles].join('\n  '));
  // Root's umask may be strict, and the service's user must be able to enter the new folders.
  process.umask(0o022);
  for (const [says, work] of steps) {
    console.log(`- ${says}`);
    try {
      await work();
    } catch (error) {
      const lines = [
        messageOf(error),
        await undo?.(),
        'Fix the cause, and run this command again.',
      ];
      throw new StartError(lines.filter(Boolean).join('\n'));
    }
  }
}

/**
 * Replaces a file atomically. It is safe in a folder that another user can write: the new file is
 * made exclusively and changed only through its descriptor, so no link is followed.
 */
export async function placeFile(
  path: string,
  content: string | Uint8Array,
  mode: number,
  { uid = 0, gid = 0 }: { uid?: number; gid?: number } = {},
): Promise<void> {
  const staged = `${path}.tmp`;
  await mkdir(dirname(path), { recursive: true });
  await rm(staged, { force: true });
  const file = await open(staged, 'wx', 0o600);
  try {
    await file.writeFile(content);
    await file.chown(uid, gid);
    await file.chmod(mode);
    await file.sync();
    await replaceFile(staged, path);
  } finally {
    await file.close();
    await rm(staged, { force: true });
  }
}

export async function placeLink(path: string, target: string): Promise<void> {
  const staged = `${path}.tmp`;
  await mkdir(dirname(path), { recursive: true });
  await rm(staged, { force: true });
  await symlink(target, staged);
  await replaceFile(staged, path);
}

export function nextUnitBackup(): string {
  let count = 1;
  while (existsSync(`${UNIT}.${count}.bak`)) count++;
  return `${UNIT}.${count}.bak`;
}

/** Backs up a unit file that differs from this version's, since it may have been edited. Earlier backups are kept. */
export function backUpUnit(): Step[] {
  if (!existsSync(UNIT) || readFileSync(UNIT, 'utf8') === UNIT_TEXT) return [];
  const backup = nextUnitBackup();
  const says = `Keep the present unit, which differs from this version's, as ${backup}
  If you had edited it, put your edits in a drop-in, with "systemctl edit".`;
  return [[says, () => copyFile(UNIT, backup)]];
}

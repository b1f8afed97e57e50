import { constants, copyFileSync, existsSync, rmSync } from 'node:fs';
import { access, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { lockFile } from '../net/file-lock.js';
import { locateState } from '../settings/state-location.js';
import { StartError, ignore, messageOf } from '../util/errors.js';
import type { Logger } from '../util/log.js';
import { NOT_SAVED } from '../util/periodic-save.js';
import type { Problems } from '../util/problems.js';
import type { Settings } from './settings.js';

export interface StateFolder {
  /** Why the folder cannot be written, if it cannot. */
  readonly fault: string | undefined;
  /** Returns the path of the state file whose name ends in `suffix`. */
  readonly path: (suffix: string) => string;
  stop(): void | Promise<void>;
}

export async function openStateFolder(
  settings: Settings,
  log: Logger,
  problems: Problems,
): Promise<StateFolder> {
  const { dir, name, identityDir } = locateState(settings);
  const fault = await mkdir(dir, { recursive: true, mode: 0o700 })
    .then(() => access(dir, constants.W_OK))
    .then(() => undefined, messageOf);
  const folder = {
    fault,
    path(suffix: string) {
      const path = join(dir, `${name}.${suffix}`);
      if (!fault) takeOver(join(identityDir, `${name}.${suffix}`), path, log);
      return path;
    },
    stop: ignore,
  };
  if (fault) {
    const cure = 'Set state_dir to a writable folder, and restart.';
    problems.raise({ code: NOT_SAVED, text: 'no state can be saved', cause: fault, cure });
    return folder;
  }
  const heldText = (pid: number): string =>
    `another daemon, process ${pid}, is using the state of ${name} in ${dir}. ` +
    'Stop it, or give this one its own identity_file';
  try {
    return { ...folder, stop: await lockFile(dir, name, heldText) };
  } catch (error) {
    if (error instanceof StartError) throw error;
    problems.raise({
      code: 'not-locked',
      text: 'the state folder cannot be locked',
      cause: messageOf(error),
      cure: 'Set state_dir to a folder on a local disk, and restart.',
    });
    return folder;
  }
}

/** Moves a state file from the identity's folder, so that setting `state_dir` keeps the month's count. */
function takeOver(from: string, to: string, log: Logger): void {
  if (existsSync(to) || !existsSync(from)) return;
  try {
    copyFileSync(from, to);
  } catch (error) {
    throw new StartError(`cannot copy ${from} there: ${messageOf(error)}`, 'state_dir');
  }
  log.info({ from, to }, 'a state file is taken over');
  try {
    rmSync(from);
  } catch {
    // The identity's folder may be read-only. The copy is used from now on all the same.
  }
}

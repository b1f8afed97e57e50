import { constants, copyFileSync, existsSync, rmSync } from 'node:fs';
import { access, mkdir } from 'node:fs/promises';
import { join, parse, resolve } from 'node:path';
import { StartError, ignore, messageOf } from '../util/errors.js';
import type { Logger } from '../util/log.js';
import type { Settings } from './settings.js';
import { lockState } from './state-lock.js';

export interface StateFolder {
  /** Why the folder cannot be written, if it cannot. */
  readonly fault: string | undefined;
  /** Returns the path of the state file whose name ends in `suffix`. */
  readonly path: (suffix: string) => string;
  stop(): void | Promise<void>;
}

/** State files are named after the identity file, so that two daemons can share a folder. */
export async function openStateFolder(settings: Settings, log: Logger): Promise<StateFolder> {
  const { dir: identityDir, name } = parse(resolve(settings.identity_file));
  const dir = resolve(settings.state_dir || identityDir);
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
    log.warn({ cause: fault }, 'no state can be saved: set state_dir to a writable folder');
    return folder;
  }
  try {
    return { ...folder, stop: await lockState(dir, name) };
  } catch (error) {
    if (error instanceof StartError) throw error;
    log.warn({ cause: messageOf(error) }, 'the state folder cannot be locked');
    return folder;
  }
}

/** Setting `state_dir` must lose nothing, least of all the month's count. */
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

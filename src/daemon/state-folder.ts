import { constants } from 'node:fs';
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
  /** Returns where that file is when `state_dir` is not set. */
  readonly besideIdentity: (suffix: string) => string;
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
    path: (suffix: string) => join(dir, `${name}.${suffix}`),
    besideIdentity: (suffix: string) => join(identityDir, `${name}.${suffix}`),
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

// Remembers the installed release, and goes back to it after a failed upgrade.
import { constants, existsSync } from 'node:fs';
import { lstat, open, readlink } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../../util/errors.js';
import { FITTED_PATHS, removeFiles, stopTlsUnit } from './fit.js';
import * as at from './layout.js';
import { restart } from './start.js';
import { nextUnitBackup, placeFile, placeLink, when, type Step } from './steps.js';
import { systemctl } from './system.js';

/** What a path held. Undefined stands for nothing, or for what is neither a link nor a plain file. */
type Entry =
  | { readonly target: string }
  | { readonly content: Buffer; readonly mode: number; readonly uid: number; readonly gid: number }
  | undefined;

/** The service may own its copy's folder, so this follows no link and waits on no pipe. */
async function readEntry(path: string): Promise<Entry> {
  const found = await lstat(path).catch(() => undefined);
  if (found?.isSymbolicLink()) return { target: await readlink(path) };
  if (!found?.isFile()) return undefined;
  const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const { mode, uid, gid } = await file.stat();
    return { content: await file.readFile(), mode: mode & 0o777, uid, gid };
  } finally {
    await file.close();
  }
}

function writeEntry(path: string, entry: Entry): Promise<void> {
  if (!entry) return removeFiles([path]);
  if ('target' in entry) return placeLink(path, entry.target);
  return placeFile(path, entry.content, entry.mode, entry);
}

export class Rollback {
  #before: (readonly [path: string, entry: Entry])[] = [];

  /** These go before any step that changes a file. A first install has none. */
  steps(): Step[] {
    const says = 'Remember the installed release, to go back to it if this one fails';
    return when(existsSync(at.UNIT) && existsSync(at.SERVICE_COPY), says, async () => {
      const copies = [at.SERVICE_COPY, at.COMMAND_COPY, at.COMMAND_LINK];
      const paths = [...copies, at.UNIT, ...FITTED_PATHS, nextUnitBackup()];
      this.#before = await Promise.all(
        paths.map(async (path) => [path, await readEntry(path)] as const),
      );
    });
  }

  /** Resolves to what the operator should be told, or to undefined if no file had changed. */
  async goBack(): Promise<string | undefined> {
    try {
      if (!(await this.#restoreFiles())) return undefined;
    } catch (error) {
      return `The old release could not be put back: ${messageOf(error)}`;
    }
    try {
      systemctl('daemon-reload');
      if (!existsSync(at.TLS_UNIT)) stopTlsUnit();
      await restart();
      return 'The old release is back, and running.';
    } catch (error) {
      return `The old release is back, but fails too: ${messageOf(error)}`;
    }
  }

  async #restoreFiles(): Promise<boolean> {
    let hasChanged = false;
    for (const [path, entry] of this.#before) {
      if (isDeepStrictEqual(await readEntry(path), entry)) continue;
      console.log(`- Going back: ${entry ? 'restore' : 'remove'} ${path}`);
      await writeEntry(path, entry);
      hasChanged = true;
    }
    return hasChanged;
  }
}

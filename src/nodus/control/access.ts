// How a command gets at the data: through the running relay, or else under the folder's lock.
import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { systemClock } from '../../util/clock.js';
import { StartError, messageOf } from '../../util/errors.js';
import { createLog } from '../../util/log.js';
import { openContext, type Context } from '../context.js';
import type { Settings } from '../settings.js';
import { databaseIn, explainFailure, lockFolder } from '../store/data-folder.js';
import { connectToRelay, type RunningRelay } from './socket.js';
import { VERBS, type Verb } from './verbs.js';

/** Commands retry, because a relay that is starting or stopping holds the lock but has no control socket. */
const [ATTEMPTS, LOCK_WAIT_MS] = [40, 250];

/** Refuses to run as another user, such as root, who would create files that the relay cannot open. */
export function requireOwner(dir: string, uid: number): void {
  if (uid !== (process.getuid?.() ?? uid))
    throw new StartError(
      `${resolve(dir)} belongs to another user: run this as that user, for instance with sudo -u`,
    );
}

function ownerOfData(dir: string): number {
  try {
    return statSync(databaseIn(dir)).uid;
  } catch (error) {
    throw new StartError(
      `cannot find the database in ${resolve(dir)}: ${messageOf(error)}. Give --data-dir, or run this in the working folder of a relay that has been started`,
    );
  }
}

/** Resolves to the running relay, or to undefined once this process has the lock, which lasts until it exits. */
export async function reachOrLock(dir: string): Promise<RunningRelay | undefined> {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const relay = await connectToRelay(dir).catch(() => undefined);
    if (relay) return relay;
    const unlock = lockFolder(dir, LOCK_WAIT_MS);
    if (!unlock) continue;
    // This also keeps the lock's connection from being garbage-collected.
    process.once('exit', unlock);
    return undefined;
  }
  throw new StartError(
    `another nodus-relay is using ${dir}, and does not answer: wait for it if it is a command, or else stop it`,
  );
}

/** Runs `work` on existing data. It is given the running relay, or else has the lock. */
export async function withData<T>(
  dir: string,
  work: (relay: RunningRelay | undefined) => Promise<T>,
): Promise<T> {
  requireOwner(dir, ownerOfData(dir));
  try {
    const relay = await reachOrLock(dir);
    return await work(relay).finally(() => relay?.close());
  } catch (error) {
    throw explainFailure(dir, error);
  }
}

/** Opens the data in this process, which must have the lock. No push notice is sent from it. */
export async function withContext<T>(
  settings: Settings,
  work: (context: Context) => T | Promise<T>,
): Promise<T> {
  const quiet = { ...settings, vapid_public_key: '', expo_push_url: '' };
  const context = await openContext(quiet, systemClock, createLog('error', process.stderr));
  try {
    return await work(context);
  } finally {
    await context.files.remove();
    context.db.close();
  }
}

export const runVerb = (settings: Settings, verb: Verb, argument = ''): Promise<string> =>
  withData(
    settings.data_dir,
    (relay) =>
      relay?.ask(verb, argument) ??
      withContext(settings, (context) =>
        VERBS[verb](context, argument, new AbortController().signal),
      ),
  );

import { setImmediate } from 'node:timers/promises';
import { systemClock } from '../base/clock.js';
import { formatEndpoint } from '../base/endpoint.js';
import { StartError, ignore, messageOf } from '../base/errors.js';
import { startDaemon, type Daemon } from '../daemon.js';
import type { Updater } from '../fleet/updater.js';
import { createLog, type Logger } from '../observe/log.js';
import { SettingsError, loadSettings, type Inputs } from '../settings/load.js';
import { reloadInto } from '../settings/reload.js';
import { isKey, type Settings } from '../settings/table.js';
import { PROGRAM, SINGLE_FILE } from '../version.js';
import { tuneMemory } from './tuning.js';

/** EX_TEMPFAIL: the supervisor is to start the new file. */
const EXIT_UPDATED = 75;

/** Runs the daemon until it has drained, and resolves to the exit code. */
export async function serve(inputs: Inputs): Promise<number> {
  const { settings, sourceOf } = loadSettings(inputs);
  const log = createLog(settings.log_level, process.stderr);
  const signalled = new Promise<'shutdown'>((resolve) => {
    for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => resolve('shutdown'));
  });
  const starting = start(settings, log);
  process.on('SIGHUP', () => {
    starting.then(({ daemon }) => reload(inputs, settings, daemon, log), ignore);
  });
  const { daemon, updater } = await starting.catch((error: unknown) => {
    if (!(error instanceof StartError) || !error.key || !isKey(error.key)) throw error;
    throw new StartError(`${error.key} (${sourceOf(error.key)}): ${error.message}`);
  });
  tuneMemory();
  // Plain text: the Java peer's test harness parses this line.
  console.log(`${PROGRAM}: listening on ${formatEndpoint(daemon.address)}`);

  const released = updater?.awaitRelease(systemClock).then(() => 'update' as const);
  const reason = await Promise.race([signalled, released ?? signalled]);
  await daemon.drain(reason);
  if (reason === 'update') await updater?.install();
  await updater?.discard();
  // An operator who asked for a stop meanwhile gets one.
  return Promise.race([signalled.then(() => 0), setImmediate(EXIT_UPDATED)]);
}

async function start(
  settings: Settings,
  log: Logger,
): Promise<{ daemon: Daemon; updater: Updater | undefined }> {
  const updater = settings.update_channel
    ? await (await import('../fleet/updater.js')).Updater.create(SINGLE_FILE, settings, log)
    : undefined;
  return { daemon: await startDaemon(settings, systemClock, log), updater };
}

function reload(inputs: Inputs, settings: Settings, daemon: Daemon, log: Logger): void {
  try {
    const { applied, needRestart } = reloadInto(settings, loadSettings(inputs).settings);
    log.level = settings.log_level;
    daemon.settingsChanged();
    log.info({ applied }, 'reloaded');
    if (needRestart.length > 0) log.warn({ keys: needRestart }, 'these changes need a restart');
  } catch (error) {
    const problems = error instanceof SettingsError ? error.problems : [messageOf(error)];
    log.error({ problems }, 'not reloaded: nothing has changed');
  }
}

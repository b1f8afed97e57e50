import { setImmediate } from 'node:timers/promises';
import { startDaemon } from '../daemon/daemon.js';
import { loadSettings } from '../daemon/settings.js';
import { rethrowWithSource, type Inputs } from '../settings/load.js';
import { systemClock } from '../util/clock.js';
import { ignore } from '../util/errors.js';
import { createLog } from '../util/log.js';
import { PROGRAM } from '../version.js';
import { tuneMemory } from './tuning.js';

/** EX_TEMPFAIL, which tells the supervisor to start the updated file. */
const EXIT_UPDATED = 75;

/** Runs the daemon until it has drained, and resolves to the exit code. */
export async function serve(inputs: Inputs): Promise<number> {
  const { settings, sourceOf } = loadSettings(inputs);
  const signalled = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  const log = createLog(settings.log_level, process.stderr);
  for (const signal of ['SIGUSR1', 'SIGUSR2']) {
    process.on(signal, () => log.info({ signal }, 'this signal is ignored; SIGHUP reloads'));
  }
  const starting = startDaemon(settings, systemClock, log, () => loadSettings(inputs).settings);
  process.on('SIGHUP', () => void starting.then((daemon) => daemon.reloadSettings(), ignore));
  const daemon = await starting.catch((error: unknown) => rethrowWithSource(error, sourceOf));
  tuneMemory();
  const [address = ''] = daemon.status().listening;
  // Plain text: the Java peer's test harness parses this line.
  console.log(`${PROGRAM}: listening on ${address}`);

  void signalled.then(() => daemon.drain('shutdown'));
  await daemon.stopped;
  // Without a signal, the drain was for an update. After a signal, exit 0 even if an update was installed.
  return Promise.race([signalled.then(() => 0), setImmediate(EXIT_UPDATED)]);
}

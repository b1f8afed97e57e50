import { systemClock } from '../base/clock.js';
import { formatEndpoint } from '../base/endpoint.js';
import { startDaemon } from '../daemon.js';
import { createLog } from '../observe/log.js';
import { loadSettings, type Inputs } from '../settings/load.js';
import { PROGRAM } from '../version.js';

/** Runs the daemon until it has drained, and resolves to the exit code. */
export async function serve(inputs: Inputs): Promise<number> {
  const { settings } = loadSettings(inputs);
  const log = createLog(settings.log_level, process.stderr);
  const signalled = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  const daemon = await startDaemon(settings, systemClock, log);
  // Plain text: the Java peer's test harness parses this line.
  console.log(`${PROGRAM}: listening on ${formatEndpoint(daemon.address)}`);
  await signalled;
  await daemon.drain('shutdown');
  return 0;
}

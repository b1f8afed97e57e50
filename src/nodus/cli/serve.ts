import { formatEndpoint } from '../../net/endpoint.js';
import { rethrowWithSource, type Loaded } from '../../settings/load.js';
import { systemClock } from '../../util/clock.js';
import { createLog } from '../../util/log.js';
import { startRelay } from '../relay.js';
import { PROGRAM, type Settings } from '../settings.js';

/** Runs the relay until it is told to stop, and resolves to the exit code. */
export async function serve({ settings, sourceOf }: Loaded<Settings>): Promise<number> {
  const signalled = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  const log = createLog(settings.log_level, process.stderr);
  process.on('SIGHUP', () => log.info('SIGHUP is ignored: restart to apply new settings'));
  const relay = await startRelay(settings, systemClock, log).catch((error: unknown) =>
    rethrowWithSource(error, sourceOf),
  );
  console.log(`${PROGRAM}: listening on ${formatEndpoint(relay.address)}`);
  await signalled;
  log.info('stopping');
  await relay.stop();
  return 0;
}

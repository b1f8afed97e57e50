import { formatEndpoint } from '../../net/endpoint.js';
import { unquoted } from '../../settings/layers.js';
import { rethrowWithSource, type Loaded } from '../../settings/load.js';
import { systemClock } from '../../util/clock.js';
import { StartError } from '../../util/errors.js';
import { createLog } from '../../util/log.js';
import { startRelay } from '../relay.js';
import { PROGRAM, type Settings } from '../settings.js';
import { hasDatabase } from '../store/data-folder.js';

/** The original relay's path variables are not read. Refuse to start, rather than put the data somewhere else. */
function refuseOriginalPaths({ settings, sourceOf }: Loaded<Settings>): void {
  const name = ['DB_PATH', 'DATABASE_URL', 'BUFFER_DIR'].find((each) =>
    unquoted(process.env[each]),
  );
  if (name && sourceOf('data_dir') === 'default' && !hasDatabase(settings.data_dir))
    throw new StartError(
      `${name} is not read, and the data would go to ./${settings.data_dir}: set data_dir, or NODUS_RELAY_DATA_DIR, to the folder for all of it`,
    );
}

/** Runs the relay until it is told to stop, and resolves to the exit code. */
export async function serve({ settings, sourceOf }: Loaded<Settings>): Promise<number> {
  refuseOriginalPaths({ settings, sourceOf });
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

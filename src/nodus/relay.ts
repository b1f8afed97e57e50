import { mkdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { requireEndpoint, type Endpoint } from '../net/endpoint.js';
import { listen } from '../net/transport/listen.js';
import { waitUntil, type Clock } from '../util/clock.js';
import { StartError } from '../util/errors.js';
import { freeDescriptors } from '../util/files.js';
import type { Logger } from '../util/log.js';
import { serveControl } from './control/socket.js';
import { openContext, type Context } from './context.js';
import { HttpServer } from './http/server.js';
import { createMetricsServer } from './metrics.js';
import { ROUTES } from './routes/index.js';
import type { Settings } from './settings.js';
import { bufferIn, explainFailure, lockFolder } from './store/data-folder.js';
import { startUpkeep } from './upkeep.js';

const DRAIN_MS = 30_000;
const CLOSING_MS = 1000;

export interface Relay {
  readonly address: Endpoint;
  readonly context: Context;
  /** Lets transfers finish for up to `drainMs`. */
  stop(drainMs?: number): Promise<void>;
}

/** Resolves to the context, and the function that releases the folder. */
async function takeFolder(
  settings: Settings,
  clock: Clock,
  log: Logger,
): Promise<[Context, () => void]> {
  const dir = settings.data_dir;
  try {
    mkdirSync(resolve(bufferIn(dir)), { recursive: true, mode: 0o700 });
    const unlock = lockFolder(dir, 500);
    if (!unlock) throw new StartError(`another nodus-relay is using ${dir}`, 'data_dir');
    return [await openContext(settings, clock, log), unlock];
  } catch (error) {
    throw explainFailure(dir, error);
  }
}

/** Lowers max_connections to fit the descriptor limit. Each connection needs two: its socket and a shard file. */
async function connectionsThatFit(
  { max_connections: wanted }: Settings,
  log: Logger,
): Promise<number> {
  const max_connections = Math.floor((await freeDescriptors()) / 2);
  if (max_connections < wanted)
    log.warn({ max_connections }, 'max_connections is lowered to fit the descriptor limit');
  return Math.min(max_connections, wanted);
}

export async function startRelay(settings: Settings, clock: Clock, log: Logger): Promise<Relay> {
  const [context, unlock] = await takeFolder(settings, clock, log);
  const { hub, peers, activity, accounts, db } = context;
  const http = new HttpServer(context, ROUTES, await connectionsThatFit(settings, log));
  const metrics = createMetricsServer(context, http);
  const upkeep = startUpkeep(context);
  const closeControl = await serveControl(context);

  async function stop(drainMs = DRAIN_MS): Promise<void> {
    http.server.close();
    // WebSockets stay open while requests finish, because nodes send downloaded shards over them.
    await waitUntil(clock, drainMs, () => http.requests === 0);
    http.server.closeAllConnections();
    for (const socket of hub.sockets) socket.close(1001, 'the relay is stopping');
    await waitUntil(clock, Math.min(drainMs, CLOSING_MS), () => hub.sockets.size === 0);
    metrics.close().closeAllConnections();
    upkeep.cancel();
    await closeControl();
    for (const step of [() => peers.saveSightings(), () => db.close()]) {
      try {
        step();
      } catch (error) {
        activity.failed('stop', error);
      }
    }
    activity.stop();
    unlock();
  }

  try {
    if (settings.metrics_bind_addr) {
      const { port } = await listen(
        metrics,
        requireEndpoint(settings.metrics_bind_addr),
        'metrics_bind_addr',
      );
      log.info({ port }, 'metrics are served');
    }
    const address = await listen(http.server, requireEndpoint(settings.bind_addr), 'bind_addr');
    if (settings.registration === 'first' && accounts.size === 0)
      log.warn(
        'there is no account yet, and whoever registers first, within 30 minutes, gets this relay',
      );
    return { address, context, stop };
  } catch (error) {
    await stop(0);
    throw error;
  }
}

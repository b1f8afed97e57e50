import { resolve } from 'node:path';
import { Directory } from '../directory/directory.js';
import { formatEndpoint } from '../net/endpoint.js';
import type { Transport } from '../net/transport/conn.js';
import { sockets } from '../net/transport/sockets.js';
import { Budget } from '../relay/budget.js';
import { Relay } from '../relay/relay.js';
import { Activity } from '../server/activity.js';
import { Server } from '../server/server.js';
import { SERVICES } from '../services/index.js';
import type { Core, DrainReason, Host, Service } from '../services/service.js';
import type { ServiceSummary, StatusSnapshot } from '../services/status.js';
import { reloadInto, type Reloaded } from '../settings/reload.js';
import type { Clock } from '../util/clock.js';
import type { Logger } from '../util/log.js';
import { Problems } from '../util/problems.js';
import { COMMIT, VERSION } from '../version.js';
import { BudgetWatch } from './budget-watch.js';
import { CertificateWatch } from './certificate-watch.js';
import { connectionsThatFit, reportDescriptorLimit } from './descriptors.js';
import { restoreDirectory, saveDirectory } from './directory-file.js';
import { drain, drainSummary } from './drain.js';
import { loadIdentity } from './identity-file.js';
import { reportMemoryLimit } from './memory.js';
import { OwnRecord } from './own-record.js';
import { Pause } from './pause.js';
import { reportReload } from './reload.js';
import { SCHEMA, type Settings } from './settings.js';
import { openStateFolder, type StateFolder } from './state-folder.js';
import { UsageFile, loadUsage, unsavableCount } from './usage-file.js';

export interface Daemon extends Host {
  /** Resolves once a drain has finished and everything has stopped. */
  readonly stopped: Promise<void>;
  /** Throws a StartError, and changes nothing, if the new settings cannot be used. */
  reload(wanted: Settings): Reloaded;
}

/**
 * Builds the core and starts the services. If any step fails, whatever has started is stopped.
 * `readSettings` is called at each reload.
 */
export async function startDaemon(
  settings: Settings,
  clock: Clock,
  log: Logger,
  readSettings: () => Settings,
  transport: Transport = sockets,
): Promise<Daemon> {
  const problems = new Problems(log);
  const folder = await openStateFolder(settings, log, problems);
  try {
    return await startIn(folder, settings, { clock, log, problems }, readSettings, transport);
  } catch (error) {
    await folder.stop();
    throw error;
  }
}

async function startIn(
  folder: StateFolder,
  settings: Settings,
  { clock, log, problems }: Pick<Core, 'clock' | 'log' | 'problems'>,
  readSettings: () => Settings,
  transport: Transport,
): Promise<Daemon> {
  const startedMs = clock.monotonicMs();
  const enabled = SERVICES.filter((service) => service.enabled(settings));
  const statePath = folder.path;
  const identity = await loadIdentity(settings.identity_file);
  if (settings.relay_monthly_bytes > 0 && folder.fault) throw unsavableCount(folder.fault);
  const usage = await loadUsage(statePath('usage.json'));
  const budget = new Budget(clock, settings, usage.months, usage.resetDay);
  const directoryPath = statePath('directory.bin');
  const directory = new Directory(clock, settings);
  const relay = new Relay(clock, settings, budget, directory);
  const activity = new Activity(clock, log, directory, relay);
  const context = { clock, settings, activity, directory, relay };
  const server = new Server(context, await connectionsThatFit(enabled));
  const core = { clock, log, problems, identity, activity, directory, relay, server };
  const ownRecord = new OwnRecord(core, settings);
  const usageFile = new UsageFile(clock, budget, statePath('usage.json'), problems, usage);
  const usageSaver = usageFile.saver;
  const budgetWatch = new BudgetWatch(clock, budget, problems, usageFile.recent);
  const certificate = new CertificateWatch(core, settings);

  // Save before reserved peers are disconnected, or their reconnect back-off would grow during the save.
  const directoryFile: Service = {
    stop() {
      server.stopRequests();
      return saveDirectory(core, directoryPath);
    },
  };

  const early: Service[] = [];
  const late: Service[] = [
    activity,
    usageSaver,
    budgetWatch,
    certificate,
    ownRecord,
    server,
    directoryFile,
  ];
  const running = (): Service[] => [...early, ...late];
  let requestDrain: Host['drain'];
  const drainRequested = new Promise<DrainReason>((resolve) => (requestDrain = resolve));

  const daemon: Daemon = {
    ...core,
    ownRecord,
    statePath,
    sharedStore: () => running().find((service) => service.sharedStore)?.sharedStore,
    sharedBans: () => running().find((service) => service.sharedBans)?.sharedBans,
    metrics: () => running().flatMap((service) => service.metrics ?? []),
    status,
    reloadSettings: () => reportReload(core, () => daemon.reload(readSettings())),
    setPaused: (paused) => pause.set(paused),
    setUsedBytes(bytes) {
      budget.setUsed(bytes);
      budgetWatch.reload();
      relay.enforceBudget();
      return usageSaver.flush();
    },
    reload(wanted) {
      if (wanted.relay_monthly_bytes > 0 && folder.fault) throw unsavableCount(folder.fault);
      const reloaded = reloadInto(SCHEMA, settings, wanted);
      log.level = settings.log_level;
      for (const service of running()) service.reload?.();
      relay.enforceBudget();
      reportDescriptorLimit(core, settings);
      return reloaded;
    },
    drain: (reason) => requestDrain(reason),
    stopped: drainRequested.then(async (reason) => {
      await started;
      await drain(daemon, running(), reason, settings.drain_grace_seconds * 1000);
      await stopAll();
      await folder.stop();
      log.info('stopped');
    }),
  };

  const pause = new Pause(daemon, settings, running);
  late.push(pause, drainSummary());

  function status(): StatusSnapshot {
    const sizes = { ...directory.sizes, ...relay.sizes, ...server.sizes };
    const { records, namespaces: worlds, reservations, waitingCalls, circuits } = sizes;
    const summary: ServiceSummary = { stopping: null, bans: 0, pool: null, hasTrackers: false };
    for (const service of running()) Object.assign(summary, service.summarise?.());
    return {
      ...summary,
      state: relay.state,
      isReady: isReady(),
      version: VERSION,
      commit: COMMIT ?? null,
      nodeId: identity.id,
      uptimeSeconds: Math.floor((clock.monotonicMs() - startedMs) / 1000),
      listening: server.listeners.addresses.map(formatEndpoint),
      routes: ownRecord.routes,
      routeUses: ownRecord.routeUses(summary.hasTrackers),
      counts: {
        connections: server.connections,
        records,
        worlds,
        reservations,
        waitingCalls,
        circuits,
      },
      transports: server.connectionsByTransport,
      budget: budgetWatch.summary,
      problems: problems.all(),
      services: running().flatMap((service) => service.status?.() ?? []),
      sizes,
      waitingBytes: { heap: server.memory.heapBytes, sockets: server.memory.socketBytes },
      displacements: activity.displacements,
    };
  }

  /** A daemon with a spent budget still serves the directory, so it stays ready unless another one can. */
  function isReady(): boolean {
    if (relay.unavailable === 'draining' || relay.budget.isExhausted) return false;
    if (relay.unavailable && running().some((service) => service.hasStandIn?.())) return false;
    return running().every((service) => service.isReady?.() ?? true);
  }

  async function startAll(): Promise<void> {
    certificate.start();
    await restoreDirectory(core, directoryPath);
    if (settings.relay_monthly_bytes > 0) await usageFile.checkWritable();
    for (const each of enabled)
      if (each.startsEarly) early.push(await each.start(daemon, settings));
    await server.listen(transport);
    for (const each of enabled)
      if (!each.startsEarly) late.push(await each.start(daemon, settings));
  }

  async function stopAll(): Promise<void> {
    for (const service of running().toReversed()) {
      try {
        await service.stop();
      } catch (error) {
        activity.failed('stop', error);
      }
    }
  }

  const started = startAll();
  await started.catch(async (error: unknown) => {
    await stopAll();
    throw error;
  });
  log.info(
    { nodeId: identity.id, version: VERSION, identityFile: resolve(settings.identity_file) },
    'started',
  );
  reportDescriptorLimit(core, settings);
  reportMemoryLimit(log, settings);
  return daemon;
}

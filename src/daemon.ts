// The one place where the parts are built and joined. Optional parts are loaded only when on.
import { randomBytes } from 'node:crypto';
import type { Clock } from './base/clock.js';
import { requireEndpoint, type Endpoint } from './base/endpoint.js';
import { besideIdentity } from './base/files.js';
import { Directory } from './directory/directory.js';
import { loadIdentity } from './fleet/identity-file.js';
import { SelfRecord } from './fleet/self-record.js';
import { Trackers } from './fleet/trackers.js';
import { UsageKeeper, loadUsage } from './fleet/usage-file.js';
import { Activity, total } from './observe/activity.js';
import type { Logger } from './observe/log.js';
import type { Extension, Vitals } from './observe/vitals.js';
import type { Pooling } from './pooling.js';
import { Budget } from './relay/budget.js';
import { Relay } from './relay/relay.js';
import { descriptorsForPeers } from './server/descriptors.js';
import { outwaitCircuits } from './server/drain.js';
import { Server } from './server/server.js';
import type { Settings } from './settings/table.js';
import { VERSION } from './version.js';
import { deriveSecret } from './wire/identity.js';
import { hexBytes } from './wire/ids.js';
import { encodeMessage } from './wire/messages.js';

export interface Daemon {
  readonly address: Endpoint;
  readonly directory: Directory;
  readonly relay: Relay;
  readonly server: Server;
  readonly activity: Activity;
  readonly vitals: () => Vitals;
  /** Call it after changing the settings object. */
  settingsChanged(): void;
  /** Resolves once everything is closed. A second call joins the first. */
  drain(reason: 'shutdown' | 'update'): Promise<void>;
}

export async function startDaemon(settings: Settings, clock: Clock, log: Logger): Promise<Daemon> {
  const identity = await loadIdentity(settings.identity_file);
  const usageFile = besideIdentity(settings.identity_file, 'usage.json');
  const budget = new Budget(clock, settings, await loadUsage(usageFile));
  const usage = new UsageKeeper(clock, budget, usageFile, log);
  const activity: Activity = new Activity(clock, log, (pair) => directory.natPair(pair));
  const failed = (what: string, error: unknown): void => activity.failed(what, error);
  const pool: Pooling | undefined = settings.pool_url
    ? new (await import('./pool/pool.js')).Pool({ clock, settings, log, failed })
    : undefined;
  const directory = new Directory(clock, settings, pool);
  const keyHex = settings.reservation_hmac_key_hex;
  const relay = new Relay({
    clock,
    limits: settings,
    hmacKey: keyHex ? hexBytes(keyHex) : randomBytes(32),
    registeredFrom: (namespace, id) => directory.registeredFrom(namespace, id),
    budget,
    pool,
    reporter: activity,
  });
  await pool?.join(directory.replica, relay);
  const server = new Server(
    { clock, limits: settings, reporter: activity, directory, relay, pool },
    await descriptorsForPeers(settings),
  );
  const self = new SelfRecord(clock, settings, identity, () => ({
    address: server.address,
    records: directory.sizes.records,
    circuits: relay.circuits.size,
    refusals: total(activity.refusals),
  }));
  const trackers = new Trackers(clock, self, log);
  const extensions: Extension[] = pool ? [pool] : [];
  const parts: { stop(): unknown }[] = [usage, self];

  const vitals = (): Vitals => ({
    state: relay.unavailable ?? 'serving',
    nodeId: identity.id,
    sizes: { ...directory.sizes, ...relay.sizes, ...server.sizes },
    connections: server.connections,
    traffic: relay.circuits.traffic,
    budget: {
      month: budget.month,
      usedBytes: budget.usedBytes,
      limitBytes: settings.relay_monthly_bytes,
    },
    saveFailing: usage.failing || extensions.some((extension) => extension.status().saveFailing),
    extensions: extensions.map((extension) => extension.status()),
    trackers: trackers.all(),
  });

  await server.listen(requireEndpoint(settings.bind_addr));
  if (settings.presence_bind_addr) {
    const { startPresence } = await import('./presence/service.js');
    extensions.push(
      await startPresence({
        clock,
        settings,
        log,
        ownerSecret: pool
          ? deriveSecret(pool.secret, 'presence owner')
          : identity.derive('presence owner'),
        storeOver: (table) => pool?.sharePresence(table) ?? table,
        circuits: relay.circuits,
        failed: (error) => failed('presence', error),
      }),
    );
  }
  if (settings.metrics_bind_addr) {
    const { startMonitor } = await import('./observe/monitor.js');
    parts.push(await startMonitor(settings.metrics_bind_addr, clock, activity, vitals, extensions));
  }
  if (settings.telemetry_endpoint) {
    const { Telemetry } = await import('./fleet/telemetry.js');
    const namespaces = (): number => directory.sizes.namespaces;
    parts.push(new Telemetry({ clock, settings, identity, activity, namespaces, log }));
  }
  log.info({ nodeId: identity.id, version: VERSION }, 'started');
  followSettings();

  function followSettings(): void {
    trackers.follow(settings.tracker_endpoints, settings.advertised_routes);
    relay.enforceBudget();
    server.enforceLists();
    if (server.maxConnections < settings.max_connections) {
      log.warn(
        { max_connections: server.maxConnections },
        'max_connections is lowered to fit the descriptor limit',
      );
    }
  }

  async function drain(reason: string): Promise<void> {
    const graceMs = settings.drain_grace_seconds * 1000;
    const deadlineMs = clock.wallMs() + graceMs;
    log.info({ reason, circuits: relay.circuits.size, graceMs }, 'draining');
    const record = self.sign('draining', deadlineMs);
    relay.drain(
      encodeMessage('drainNotice', { ...record, entries: trackers.replacements(), reason }),
    );
    trackers.announceDraining(deadlineMs);
    await outwaitCircuits(clock, relay, server, graceMs);
    await trackers.announceStopped();
    server.close();
    for (const part of [...parts, ...extensions]) await part.stop();
    activity.flush();
    log.info('stopped');
  }

  let drained: Promise<void> | undefined;
  return {
    address: server.address,
    directory,
    relay,
    server,
    activity,
    vitals,
    settingsChanged: followSettings,
    drain: (reason) => (drained ??= drain(reason)),
  };
}

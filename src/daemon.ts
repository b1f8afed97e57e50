// The one place where the parts are built and joined.
import { randomBytes } from 'node:crypto';
import { isWildcard } from './base/address.js';
import { waitUntil, type Clock } from './base/clock.js';
import { formatEndpoint, requireEndpoint, type Endpoint } from './base/endpoint.js';
import { LINGER_MS } from './base/linger.js';
import { Directory } from './directory/directory.js';
import { loadIdentity } from './fleet/identity-file.js';
import { SelfRecord } from './fleet/self-record.js';
import { Activity, total } from './observe/activity.js';
import type { Logger } from './observe/log.js';
import { Relay } from './relay/relay.js';
import { Server } from './server/server.js';
import type { Settings } from './settings/table.js';
import { VERSION } from './version.js';
import { hexBytes } from './wire/ids.js';
import { encodeMessage } from './wire/messages.js';

/** Time for the peers of a cut circuit to read its end; exiting under them could reset it. */
const CUT_NOTICE_MS = 1000;

export interface Daemon {
  readonly address: Endpoint;
  readonly directory: Directory;
  readonly relay: Relay;
  readonly server: Server;
  readonly activity: Activity;
  /** Resolves once everything is closed. A second call joins the first. */
  drain(reason: 'shutdown' | 'update'): Promise<void>;
}

export async function startDaemon(settings: Settings, clock: Clock, log: Logger): Promise<Daemon> {
  const identity = await loadIdentity(settings.identity_file);
  const activity = new Activity(clock, log);
  const directory = new Directory(clock, settings);
  const keyHex = settings.reservation_hmac_key_hex;
  const relay = new Relay({
    clock,
    limits: settings,
    hmacKey: keyHex ? hexBytes(keyHex) : randomBytes(32),
    registeredFrom: (namespace, id) => directory.registeredFrom(namespace, id),
    reporter: activity,
  });
  const server = new Server({ clock, limits: settings, reporter: activity, directory, relay });
  const address = await server.listen(requireEndpoint(settings.bind_addr));
  const boundRoutes = isWildcard(address.host) ? [] : [formatEndpoint(address)];
  const self = new SelfRecord(clock, settings, identity, () => ({
    routes: settings.advertised_routes.length > 0 ? settings.advertised_routes : boundRoutes,
    records: directory.sizes.records,
    circuits: relay.circuits.size,
    rejectedLastWindow: total(activity.refusals),
  }));
  log.info({ nodeId: identity.id, version: VERSION }, 'started');

  async function drain(reason: string): Promise<void> {
    const graceMs = settings.drain_grace_seconds * 1000;
    log.info({ reason, circuits: relay.circuits.size, graceMs }, 'draining');
    const record = self.sign('draining', clock.wallMs() + graceMs);
    relay.drain(encodeMessage('drainNotice', { ...record, entries: [], reason }));
    if (!(await waitUntil(clock, graceMs, () => relay.circuits.size === 0))) {
      relay.circuits.endAll('drain-timeout');
      await waitUntil(clock, CUT_NOTICE_MS, () => server.connections === 0);
    }
    await waitUntil(clock, LINGER_MS, () => server.flushed);
    server.close();
    activity.flush();
    log.info('stopped');
  }

  let drained: Promise<void> | undefined;
  return {
    address,
    directory,
    relay,
    server,
    activity,
    drain: (reason) => (drained ??= drain(reason)),
  };
}

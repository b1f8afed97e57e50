import { requireEndpoint } from '../../net/endpoint.js';
import { closeHttpServer, setHttpTimeout } from '../../net/http.js';
import { listen } from '../../net/transport/listen.js';
import { total, zeroes } from '../../util/counts.js';
import { deriveSecret } from '../../wire/identity.js';
import type { Host, Service } from '../service.js';
import { counter, gauge } from '../status.js';
import { PresenceApi } from './api.js';
import { PresenceFile, loadPresence } from './file.js';
import { createPresenceServer, timeoutMsOf } from './http.js';
import { OUTCOMES } from './outcomes.js';
import type { Settings } from './settings.js';
import { SharedTable } from './shared-table.js';
import { PresenceTable } from './table.js';

const OWNER_PURPOSE = 'presence owner';

export async function startPresence(host: Host, settings: Settings): Promise<Service> {
  const { clock, log, identity } = host;
  const sharedStore = host.sharedStore();
  const table = new PresenceTable(clock, settings);
  const path = host.statePath('presence.bin');
  await loadPresence(table, path, log);
  const shared = sharedStore && new SharedTable(host, sharedStore, table);
  const ownerSecret = sharedStore
    ? deriveSecret(sharedStore.secret, OWNER_PURPOSE)
    : identity.derive(OWNER_PURPOSE);
  host.activity.displacements.presence_records =
    host.activity.displacements.presence_connections = 0;
  table.onDisplace.push(() => host.activity.displaced('presence_records'));
  const api = new PresenceApi(clock, shared ?? table, ownerSecret);
  const none = () => zeroes(OUTCOMES);
  const counts = { post: none(), lookup: none(), get: none(), other: none() };
  const server = createPresenceServer({ host, settings, api, counts });

  await listen(server, requireEndpoint(settings.presence_bind_addr), 'presence_bind_addr');
  shared?.start();
  const file = new PresenceFile(clock, table, path, host.problems);

  return {
    metrics: [
      gauge('presence_records', 'Live presence records', () => table.size),
      counter('presence_requests_total', 'Presence requests, by route and outcome', () =>
        Object.entries(counts).flatMap(([route, outcomes]) =>
          OUTCOMES.map((outcome) => [{ route, outcome }, outcomes[outcome]] as const),
        ),
      ),
    ],
    status() {
      const limit = settings.max_presence_records;
      const lookups = total(counts.lookup) + total(counts.get);
      const text = `${table.size} of ${limit} records; ${total(counts.post)} posts and ${lookups} lookups since the start`;
      const rows = [{ text, tone: table.size < limit ? undefined : ('bad' as const) }];
      return { title: 'Presence', rows };
    },
    reload: () => setHttpTimeout(server, timeoutMsOf(settings)),
    stop() {
      closeHttpServer(server);
      shared?.stop();
      return file.stop();
    },
  };
}

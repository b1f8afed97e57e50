import type { Clock } from '../base/clock.js';
import { requireEndpoint } from '../base/endpoint.js';
import { besideIdentity } from '../base/files.js';
import { closeHttpServer } from '../base/http.js';
import { listen } from '../base/listen.js';
import { Turns } from '../base/turns.js';
import { total, zeroes } from '../observe/activity.js';
import type { Logger } from '../observe/log.js';
import type { Extension } from '../observe/vitals.js';
import type { Settings } from '../settings/table.js';
import { PresenceApi } from './api.js';
import { PresenceFile, loadPresence } from './file.js';
import { createPresenceServer } from './http.js';
import { OUTCOMES, ROUTES, type Outcome, type Route } from './outcomes.js';
import { PresenceTable, type PresenceStore } from './table.js';

export interface PresenceParts {
  readonly clock: Clock;
  readonly settings: Settings;
  readonly log: Logger;
  readonly ownerSecret: Uint8Array;
  /** Where records are decided on, given this daemon's own table. */
  readonly storeOver: (table: PresenceTable) => PresenceStore;
  readonly circuits: { readonly size: number };
  readonly failed: (error: unknown) => void;
}

export async function startPresence(parts: PresenceParts): Promise<Extension> {
  const { clock, settings, log } = parts;
  const table = new PresenceTable(clock, settings);
  const path = besideIdentity(settings.identity_file, 'presence.bin');
  await loadPresence(table, path, log);
  const file = new PresenceFile(clock, table, path, log);
  const counts = Object.fromEntries(ROUTES.map((route) => [route, zeroes(OUTCOMES)])) as Record<
    Route,
    Record<Outcome, number>
  >;
  const turns = new Turns(parts.circuits);
  const server = createPresenceServer({
    api: new PresenceApi(clock, parts.storeOver(table), parts.ownerSecret),
    limits: settings,
    inTurn: (work) => turns.run(clock, work),
    count: (route, outcome) => counts[route][outcome]++,
    failed: parts.failed,
  });
  await listen(server, requireEndpoint(settings.presence_bind_addr), 'presence_bind_addr');

  return {
    addMetrics(metrics) {
      metrics.gauge('presence_records', 'Live presence records', () => table.size);
      metrics.counter('presence_requests_total', 'Presence requests, by route and outcome', () =>
        ROUTES.flatMap((route) =>
          OUTCOMES.map((outcome) => [{ route, outcome }, counts[route][outcome]] as const),
        ),
      );
    },
    status() {
      const { max_presence_records: most } = settings;
      const lookups = total(counts.lookup) + total(counts.get);
      return {
        name: 'Presence',
        text: `${table.size} of ${most} records; ${total(counts.post)} posts and ${lookups} lookups since the start`,
        isHealthy: table.size < most,
        saveFailing: file.failing,
      };
    },
    stop() {
      closeHttpServer(server);
      return file.stop();
    },
  };
}

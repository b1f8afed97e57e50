import { createServer, type Server } from 'node:http';
import { Counter, Gauge, Registry } from 'prom-client';
import { ignore } from '../util/errors.js';
import type { Context } from './context.js';
import type { HttpServer } from './http/server.js';
import { checkHealth } from './routes/health.js';

const PREFIX = 'nodus_relay_';
const MAX_CONNECTIONS = 32;
const TIMEOUT_MS = 10_000;

const COUNTERS = {
  requests: ['status', 'HTTP requests'],
  messages: ['type', 'Socket messages'],
  message_errors: ['code', 'Refused socket messages'],
  shard_bytes: ['direction', 'Bytes of shards, uploaded and sent'],
  displacements: ['table', 'Connections ended because their address held the most'],
  faults: ['part', "Faults that were not a peer's doing"],
} as const;

async function scrape(context: Context, http: HttpServer): Promise<Registry> {
  const { activity, accounts, catalogs, hub, snapshots, socketBytes, responseBytes } = context;
  const registry = new Registry();
  const registers = [registry];
  for (const name of Object.keys(COUNTERS) as (keyof typeof COUNTERS)[]) {
    const [label, help] = COUNTERS[name];
    const counter = new Counter({
      name: `${PREFIX}${name}_total`,
      help,
      labelNames: [label],
      registers,
    });
    for (const [value, count] of activity.counts[name]) counter.inc({ [label]: value }, count);
  }
  const gauge = (name: string, help: string, value: number): void =>
    new Gauge({ name: PREFIX + name, help, registers }).set(value);
  const socketsOf = (kind: string): number =>
    [...hub.sockets].filter(({ peer }) => peer?.kind === kind).length;
  const { isOk, roomBytes = 0 } = await checkHealth(context);
  gauge('healthy', '1 while /health answers 200', Number(isOk));
  gauge('accounts', 'Accounts', accounts.size);
  gauge('connections', 'Open connections, sockets included', http.connections);
  gauge('device_sockets', "Devices' open sockets", socketsOf('device'));
  gauge('node_sockets', "Nodes' open sockets", socketsOf('node'));
  gauge('open_snapshots', 'Snapshots that are arriving or being promoted', snapshots.size);
  gauge('buffered_bytes', 'Bytes of shards that wait for a node', catalogs.bufferedBytes);
  gauge('disk_room_bytes', 'Room on the disk for more shards', roomBytes);
  gauge(
    'waiting_bytes',
    'Bytes in memory for sockets and responses',
    socketBytes.bytes + responseBytes.bytes,
  );
  gauge('resident_memory_bytes', 'Resident memory', process.memoryUsage.rss());
  return registry;
}

export function createMetricsServer(context: Context, http: HttpServer): Server {
  const server = createServer({ requestTimeout: TIMEOUT_MS }, ({ url }, response) => {
    if (url !== '/metrics') {
      response.writeHead(404).end('not found\n');
      return;
    }
    scrape(context, http)
      .then(async (registry) =>
        response.setHeader('Content-Type', registry.contentType).end(await registry.metrics()),
      )
      .catch((error: unknown) => {
        context.activity.failed('metrics', error);
        response.destroy();
      });
  });
  server.maxConnections = MAX_CONNECTIONS;
  server.maxRequestsPerSocket = 1;
  return server.setTimeout(TIMEOUT_MS).on('error', ignore);
}

// The core's metrics, and their rendering for Prometheus together with those of the services.
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Activity } from '../../server/activity.js';
import { NOT_SAVED } from '../../util/periodic-save.js';
import { VERSION } from '../../version.js';
import type { Host } from '../service.js';
import { by, counter, gauge, type Metric } from '../status.js';

const PREFIX = 'nodera_rendezvous_';
const DURATION_BUCKETS_SECONDS = [0.1, 1, 5, 15, 60, 180, 600, 1800];

/** Returns a function that reads every metric into a new registry. */
export function createScraper(host: Host): () => Registry {
  const durations = new Histogram({
    name: `${PREFIX}circuit_duration_seconds`,
    help: 'How long circuits lasted',
    buckets: DURATION_BUCKETS_SECONDS,
    registers: [],
  });
  host.relay.on('circuitEnded', (_reason, durationMs) => durations.observe(durationMs / 1000));
  return () => {
    const registry = new Registry();
    const core = [...activityMetrics(host.activity), ...statusMetrics(host), ...PROCESS];
    for (const metric of [...core, ...host.metrics()]) addTo(registry, metric);
    registry.registerMetric(durations);
    return registry;
  };
}

function addTo(registry: Registry, { type, name, help, read }: Metric): void {
  const reading = read();
  const samples = typeof reading === 'number' ? [[{}, reading] as const] : reading;
  const labelNames = Object.keys(samples[0]?.[0] ?? {});
  const options = { name: PREFIX + name, help, labelNames, registers: [registry] };
  const metric = type === 'counter' ? new Counter(options) : new Gauge(options);
  for (const [labels, value] of samples) metric.inc(labels, value);
}

const PROCESS = [
  gauge('build_info', 'Always 1', () => [[{ version: VERSION }, 1]]),
  gauge('resident_memory_bytes', 'Resident memory', () => process.memoryUsage.rss()),
  counter('cpu_seconds_total', 'User and system CPU time', () => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1e6;
  }),
];

const activityMetrics = (activity: Activity): Metric[] => [
  counter('requests_total', 'Requests, by type and outcome', () => [
    ...by('type', activity.servedByType, { outcome: 'served' }),
    ...by('type', activity.refusedByType, { outcome: 'refused' }),
  ]),
  counter('refusals_total', 'Refused requests and connections', () =>
    by('reason', activity.refusals),
  ),
  counter('circuit_ends_total', 'Circuits ended', () => by('reason', activity.circuitEnds)),
  counter('punches_total', 'Go-signals, by the NATs of the pair', () =>
    by('nat_pair', activity.punches),
  ),
];

function statusMetrics(host: Host): Metric[] {
  const status = host.status();
  const { sizes, counts, budget, problems } = status;
  const { traffic } = host.relay.circuits;
  return [
    gauge('draining', '1 while stopping', () => Number(status.state === 'draining')),
    gauge('paused', '1 while the operator has paused it', () => Number(status.state === 'paused')),
    gauge('problems', 'Things that need attention', () => problems.length),
    gauge('connections', 'Open connections from peers', () => host.server.connections),
    gauge('transport_connections', 'The same, by transport', () =>
      by('transport', host.server.connectionsByTransport),
    ),
    gauge('records', 'Registered records', () => counts.records),
    gauge('namespaces', 'Worlds with a record', () => counts.worlds),
    gauge('reservations', 'Open reservations', () => counts.reservations),
    gauge('waiting_calls', 'Calls waiting for a host', () => counts.waitingCalls),
    gauge('circuits', 'Open circuits', () => counts.circuits),
    gauge('table_size', 'Entries or bytes in each bounded table', () => by('table', sizes)),
    counter('relayed_bytes_total', 'Bytes carried by circuits', () =>
      by('direction', { to_host: traffic.toHost, to_caller: traffic.toCaller }),
    ),
    gauge('budget_used_bytes', 'Bytes counted in this period', () => budget.usedBytes),
    gauge('budget_limit_bytes', 'The budget; 0 is none', () => budget.limitBytes),
    gauge(
      'budget_pace_bytes_per_second',
      'The rate that traffic is paced to; 0 while it is not',
      () => budget.pacedBytesPerSecond ?? 0,
    ),
    gauge('waiting_bytes', 'Bytes that wait for a peer or a shaper', () =>
      by('place', status.waitingBytes),
    ),
    counter('displacements_total', 'Entries taken from the address that held the most', () =>
      by('table', status.displacements),
    ),
    gauge('state_save_failing', '1 while a state file cannot be written', () =>
      Number(problems.some(({ code }) => code === NOT_SAVED)),
    ),
  ];
}

// The hot paths keep plain numbers. They become Prometheus metrics only here, at each scrape.
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { TRACKER_STATES } from '../fleet/tracker.js';
import { VERSION } from '../version.js';
import type { Activity } from './activity.js';
import type { Vitals } from './vitals.js';

const PREFIX = 'nodera_rendezvous_';
const DURATION_BUCKETS_SECONDS = [0.1, 1, 5, 15, 60, 180, 600, 1800];

type Sample = readonly [labels: Record<string, string>, value: number];
/** The first reading fixes a metric's label names, so it must hold every series. */
type Reading = () => number | readonly Sample[];

export const by = (label: string, counts: Readonly<Record<string, number>>, rest = {}): Sample[] =>
  Object.entries(counts).map(([value, count]) => [{ [label]: value, ...rest }, count]);

export class Metrics {
  readonly registry = new Registry();

  counter(name: string, help: string, read: Reading): void {
    this.#add(Counter, name, help, read);
  }

  gauge(name: string, help: string, read: Reading): void {
    this.#add(Gauge, name, help, read);
  }

  #add(Kind: typeof Counter | typeof Gauge, name: string, help: string, read: Reading): void {
    const samples = (): readonly Sample[] => {
      const reading = read();
      return typeof reading === 'number' ? [[{}, reading]] : reading;
    };
    const metric: Counter | Gauge = new Kind({
      name: PREFIX + name,
      help,
      labelNames: Object.keys(samples()[0]?.[0] ?? {}),
      registers: [this.registry],
      collect() {
        metric.reset();
        for (const [labels, value] of samples()) metric.inc(labels, value);
      },
    });
  }
}

export function createMetrics(
  activity: Activity,
  vitals: () => Vitals,
  lagSeconds: () => Record<'p99' | 'max', number>,
): Metrics {
  const metrics = new Metrics();
  addActivity(metrics, activity);
  addVitals(metrics, vitals);
  metrics.gauge('build_info', 'Always 1', () => [[{ version: VERSION }, 1]]);
  metrics.gauge('event_loop_lag_seconds', 'Timer lateness over the last one to two minutes', () =>
    by('stat', lagSeconds()),
  );
  metrics.gauge('resident_memory_bytes', 'Resident memory', () => process.memoryUsage.rss());
  metrics.counter('cpu_seconds_total', 'User and system CPU time', () => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1e6;
  });
  return metrics;
}

function addActivity(metrics: Metrics, activity: Activity): void {
  metrics.counter('requests_total', 'Requests, by type and outcome', () => [
    ...by('type', activity.servedByType, { outcome: 'served' }),
    ...by('type', activity.refusedByType, { outcome: 'refused' }),
  ]);
  metrics.counter('refusals_total', 'Refused requests and connections', () =>
    by('reason', activity.refusals),
  );
  metrics.counter('circuit_ends_total', 'Circuits ended', () => by('reason', activity.circuitEnds));
  metrics.counter('punches_total', 'Go-signals, by the NATs of the pair', () =>
    by('nat_pair', activity.punches),
  );
  const durations = new Histogram({
    name: `${PREFIX}circuit_duration_seconds`,
    help: 'How long circuits lasted',
    buckets: DURATION_BUCKETS_SECONDS,
    registers: [metrics.registry],
  });
  activity.on('circuitEnded', (durationMs) => durations.observe(durationMs / 1000));
}

function addVitals(metrics: Metrics, vitals: () => Vitals): void {
  metrics.gauge('draining', '1 while stopping', () => Number(vitals().state === 'draining'));
  metrics.gauge('connections', 'Open connections from peers', () => vitals().connections);
  metrics.gauge('records', 'Registered records', () => vitals().sizes.records);
  metrics.gauge('namespaces', 'Worlds with a record', () => vitals().sizes.namespaces);
  metrics.gauge('reservations', 'Open reservations', () => vitals().sizes.reservations);
  metrics.gauge('waiting_calls', 'Calls waiting for a host', () => vitals().sizes.waitingCalls);
  metrics.gauge('circuits', 'Open circuits', () => vitals().sizes.circuits);
  metrics.gauge('table_size', 'Entries or bytes in each bounded table', () =>
    by('table', vitals().sizes),
  );
  metrics.counter('relayed_bytes_total', 'Bytes carried by circuits', () => {
    const { toHost, toCaller } = vitals().traffic;
    return by('direction', { to_host: toHost, to_caller: toCaller });
  });
  metrics.gauge('budget_used_bytes', 'Bytes relayed this month', () => vitals().budget.usedBytes);
  metrics.gauge('budget_limit_bytes', 'The budget; 0 is none', () => vitals().budget.limitBytes);
  metrics.gauge('state_save_failing', '1 while a state file cannot be written', () =>
    Number(vitals().saveFailing),
  );
  metrics.gauge('trackers', 'Trackers, by the outcome of their last announce', () =>
    TRACKER_STATES.map((state) => [
      { state },
      vitals().trackers.filter((tracker) => tracker.state === state).length,
    ]),
  );
}

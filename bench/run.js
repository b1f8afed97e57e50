// The benchmark, for Linux. Progress goes to standard error. See docs/performance.md.
import { writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { Command } from 'commander';
import { findProgram } from '../test/support/needs.js';
import { withTeardown } from '../test/support/script.js';
import { chart } from './chart.js';
import { bulk, calls, chatter, memory, split } from './circuits.js';
import { UDP_FORWARDERS, datagrams } from './datagrams.js';
import { directory, flood, full, healthcheck, loaded, messages, scale } from './directory.js';
import { toRows } from './figures.js';
import { quantile } from './measure.js';
import { restart, resting } from './restart.js';
import { endToEnd, handover, streams } from './streams.js';
import { POOLED, bare, daemon, haproxy } from './subjects.js';
import { FRONTS, hasNginx, transports, wssTunnel } from './transports.js';
import { FORWARDERS, forwardedEcho, iperf, tunnelMemory } from './tunnel.js';

const program = new Command('npm run bench --')
  .option('--rounds <count>', 'figures are the medians of this many rounds', '3')
  .option('--only <workloads>', 'a comma-separated choice of workloads')
  .option('--libp2p', "add js-libp2p's relay; needs npm ci in bench/libp2p")
  .option('--pool', 'add calls within one member of a pool, and across two; needs redis-server')
  .option('--json', 'print JSON instead of a table')
  .option('--chart <file>', 'write an SVG chart')
  .parse();
const options = program.opts();

const relays = { daemon };
if (findProgram('haproxy')) relays.haproxy = haproxy;
else console.error('haproxy is not installed, so the circuit figures have no yardstick');
if (options.libp2p) relays.libp2p = (await import('./libp2p/subject.js')).libp2p;

if (options.pool) Object.assign(relays, POOLED);

const canForward = findProgram('sshd') && findProgram('iperf3');
if (!canForward) console.error('sshd or iperf3 is not installed, so the tunnel is not timed');

if (!hasNginx)
  console.error('nginx or its stream module is not installed, so the transports have no yardstick');

const PLAN = [
  [bulk, relays],
  [chatter, relays],
  [split, relays],
  [calls, { daemon, ...(options.pool && POOLED) }],
  [resting, options.pool ? { daemon } : {}],
  [endToEnd, { streams, ...(options.libp2p && { libp2p: relays.libp2p }) }],
  [iperf, canForward ? FORWARDERS : {}],
  [forwardedEcho, canForward ? FORWARDERS : {}],
  [datagrams, UDP_FORWARDERS],
  [wssTunnel, findProgram('iperf3') ? { daemon: () => {} } : {}],
  [transports, hasNginx ? FRONTS : { daemon: FRONTS.daemon }],
  [directory, { daemon, bare }],
  ...[
    memory,
    flood,
    loaded,
    messages,
    scale,
    full,
    restart,
    tunnelMemory,
    handover,
    healthcheck,
  ].map((workload) => [workload, { daemon }]),
];
const names = PLAN.map(([workload]) => workload.name);
const chosen = options.only?.split(',') ?? names;
if (!chosen.every((name) => names.includes(name))) program.error(`the workloads are ${names}`);

const samples = {};
for (let round = 1; round <= Number(options.rounds); round++) {
  for (const [workload, subjects] of PLAN.filter(([{ name }]) => chosen.includes(name))) {
    for (const [name, start] of Object.entries(subjects)) {
      const figures = await withTeardown(async (t) => workload(await start(t), t));
      const brief = Object.entries(figures).map(([key, value]) => `${key} ${value.toFixed(2)}`);
      console.error(`round ${round}, ${workload.name}, ${name}: ${brief.join(', ')}`);
      for (const [key, value] of Object.entries(figures))
        ((samples[key] ??= {})[name] ??= []).push(value);
    }
  }
}

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));
const round3 = (value) => Number(value.toPrecision(3));
const results = mapValues(samples, (row) => mapValues(row, (values) => quantile(values, 0.5)));
const rows = toRows(results);
if (options.chart) writeFileSync(options.chart, chart(rows.filter(({ ratio }) => ratio)));
if (options.json) {
  const machine = { node: process.version, arch: process.arch, cores: availableParallelism() };
  console.log(JSON.stringify({ machine, figures: rows }));
} else {
  const line = ({ name, unit, values, ratio }) => [
    `${name} (${unit})`,
    mapValues(ratio ? { ...values, ratio } : values, round3),
  ];
  console.table(Object.fromEntries(rows.map(line)));
}

// Runs the dashboard's queries and the alert rules in a real Prometheus, which scrapes two daemons.
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { inProject, launch, runBinary, scratch } from '../support/binary.js';
import { fakeTracker } from '../support/fake-services.js';
import { startMonitored } from '../support/monitor.js';
import { needs } from '../support/needs.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { inParallel, until } from '../support/wait.js';
import { freePort } from '../support/wire.js';

const read = (path) => readFileSync(inProject(path), 'utf8');
const { panels, templating } = JSON.parse(read('config/grafana-dashboard.json'));
const WORLD_RECORDS = 70;
const BUDGET_BYTES = 1e12;
const eventually = (check) => until(check, 25_000, 100);

/** Starts it with the settings in docs/monitoring.md, and resolves to a caller of its API. */
async function startPrometheus(t, targets) {
  const cwd = scratch(t);
  const [, documented] = /```yaml\n(rule_files.*?)```/s.exec(read('docs/monitoring.md'));
  const job = documented.replace("['127.0.0.1:9601']", JSON.stringify(targets));
  const quickly = 'global: { scrape_interval: 1s, evaluation_interval: 1s }';
  writeFileSync(join(cwd, 'prometheus.yml'), `${quickly}\n${job}`);
  copyFileSync(inProject('config/alerts.yml'), join(cwd, 'alerts.yml'));
  const address = `127.0.0.1:${await freePort()}`;
  const flags = ['--config.file=prometheus.yml', '--storage.tsdb.path=data'];
  const program = launch(t, ['prometheus', ...flags, `--web.listen-address=${address}`], { cwd });
  await eventually(() => {
    if (program.child.exitCode !== null) throw new Error(`it did not start: ${program.stderr}`);
    return program.stderr.includes('Server is ready');
  });
  return async (path, parameters) => {
    const url = `http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`;
    const { data, error } = await (await fetch(url)).json();
    if (error) throw new Error(`${error}, in ${JSON.stringify(parameters)}`);
    return data;
  };
}

/** Resolves once both daemons have been scraped later than this call. */
function scraped(api) {
  const query = `timestamp(nodera_rendezvous_build_info) > ${Date.now() / 1000}`;
  return eventually(async () => (await api('query', { query })).result.length === 2);
}

/** A daemon that has used so much of its budget that it is paced. */
function startPaced(t) {
  const dir = scratch(t);
  const months = { [new Date().toISOString().slice(0, 7)]: BUDGET_BYTES - 1e6 };
  const usage = JSON.stringify({ version: 1, months });
  writeFileSync(join(dir, 'nodera-rendezvous-identity.usage.json'), usage);
  return startMonitored(t, { relay_monthly_bytes: BUDGET_BYTES }, { dir });
}

/** Leaves a full world, one open circuit and two reservations. */
async function makeTraffic(t, daemon) {
  t.has(await runBinary(t, ['--probe', daemon.route]), { code: 0 });
  const world = newNamespace();
  const register = (from, fields) => daemon.register(signedPeer(newSigner(), world, fields), from);
  await inParallel(4, WORLD_RECORDS, () => register('127.0.0.2'));
  t.equal(await register('127.0.0.3'), 'admitted', 'a newcomer displaces a record');
  t.equal(await register('127.0.0.3', { issuedAtMs: 1 }), 'stale-record');
  const { host, caller } = await daemon.circuit();
  // With the probe's echo, that is three times as much to hosts as to callers.
  await caller.reaches(host, 'x'.repeat(512));
  await daemon.reserve(world, newId());
  await daemon.reserve(world, newId());
  await until(async () => (await daemon.metrics()).connections === 4);
}

/** Each panel's values by legend, with the variables and legends filled in as Grafana does it. */
async function drawDashboard(api, instances) {
  const chosen = `(${instances.map((name) => name.replaceAll('.', '\\\\.')).join('|')})`;
  const drawn = {};
  for (const { title, targets } of panels) {
    drawn[title] = {};
    for (const { expr, legendFormat } of targets) {
      const query = expr.replaceAll('$instance', chosen).replaceAll('$__rate_interval', '5m');
      const { result } = await api('query', { query });
      // A query without data gets a NaN, so that it shows.
      for (const { metric, value } of result.length > 0 ? result : [{ metric: {}, value: [] }]) {
        const legend = legendFormat.replace(/{{(\w+)}}/g, (_, label) => metric[label]);
        drawn[title][legend || 'value'] = Number(value[1]);
      }
    }
  }
  return drawn;
}

const legendsAboveZero = (panel) => Object.keys(panel).filter((legend) => panel[legend] > 0);

t.test('in Prometheus', { ...needs('prometheus'), timeout: 120_000 }, async (t) => {
  const tracker = await fakeTracker(t);
  const busy = await startMonitored(t, {
    tracker_endpoints: [tracker.route, '127.0.0.1:1'],
    max_records_per_namespace: WORLD_RECORDS,
  });
  const paced = await startPaced(t);
  const both = [busy.metrics_bind_addr, paced.metrics_bind_addr];
  const api = await startPrometheus(t, both);
  // A rate needs a sample from before the traffic, and one from after it.
  await scraped(api);
  await makeTraffic(t, busy);
  await until(async () => (await busy.metrics())['trackers{state="pending"}'] === 0);
  await until(async () => (await paced.metrics()).budget_pace_bytes_per_second > 0);
  await scraped(api);
  const settledMs = Date.now();
  const all = await drawDashboard(api, both);

  await t.test('the variable lists both daemons', async (t) => {
    const { query } = templating.list.find(({ name }) => name === 'instance');
    const [, series, label] = /^label_values\((.+), (\w+)\)$/.exec(query);
    t.strictSame(await api(`label/${label}/values`, { 'match[]': series }), both.toSorted());
  });

  await t.test('every query gives numbers, and every legend is filled in', async (t) => {
    for (const [title, panel] of Object.entries(all)) {
      const isBad = ([legend, value]) => legend.includes('undefined') || !Number.isFinite(value);
      t.strictSame(Object.entries(panel).filter(isBad), [], title);
    }
  });

  await t.test('the panels show what happened', async (t) => {
    const sentBytes = (await busy.metrics()).budget_used_bytes;
    t.has(all, {
      Records: { value: WORLD_RECORDS },
      Reservations: { value: 2 },
      Circuits: { value: 1 },
      'Sent this month': { value: BUDGET_BYTES - 1e6 + sentBytes },
      'Budget used': { value: 0.999999 },
      'Trackers up': { value: 1 },
      Connections: { connections: 4, reservations: 2, circuits: 1, 'waiting calls': 0 },
    });
    t.equal((all.Traffic.to_host / all.Traffic.to_caller).toFixed(3), '3.000');
    t.ok(all.Requests['register served'] > 10 * all.Requests['register refused']);
    t.strictSame(Object.keys(all.Refusals), ['stale-record']);
    t.strictSame(legendsAboveZero(all['Circuit ends']), ['remote-closed']);
    t.ok(all['Circuit duration'].median < all['Circuit duration'].p95);
    t.strictSame(legendsAboveZero(all['Punch attempts']), ['unknown']);
    t.strictSame(legendsAboveZero(all.Displacements), ['world_records']);
    t.strictSame(legendsAboveZero(all['Budget pace']), [paced.metrics_bind_addr]);
  });

  await t.test('choosing a daemon leaves the other out', async (t) => {
    const one = await drawDashboard(api, [paced.metrics_bind_addr]);
    t.strictSame(
      Object.keys(one).filter((title) => legendsAboveZero(one[title]).length > 0),
      ['Sent this month', 'Budget used', 'Event-loop lag', 'Memory', 'Budget pace'],
    );
    t.notMatch(JSON.stringify(one), busy.metrics_bind_addr);
  });

  await t.test('every alert is evaluated, and those with a cause are raised', async (t) => {
    const rules = await eventually(async () => {
      const rules = (await api('rules')).groups.flatMap((group) => group.rules);
      return rules.every((rule) => Date.parse(rule.lastEvaluation) > settledMs) && rules;
    });
    const names = [...read('config/alerts.yml').matchAll(/alert: (\w+)/g)].map(([, name]) => name);
    t.strictSame(
      rules.map(({ name, health }) => [name, health]),
      names.map((name) => [name, 'ok']),
    );
    t.has(Object.fromEntries(rules.map(({ name, state }) => [name, state])), {
      RelayDown: 'inactive',
      RelayBudgetLow: 'firing',
      RelayBudgetSpent: 'inactive',
      RelayBudgetPaced: 'pending',
      RelayTrackerFailing: 'pending',
    });
  });
});

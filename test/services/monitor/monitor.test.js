import { readFileSync } from 'node:fs';
import t from 'tap';
import { execute, inProject, runBinary } from '../../support/binary.js';
import { startMonitored } from '../../support/monitor.js';
import { needs } from '../../support/needs.js';
import { newSigner, newNamespace, signedPeer } from '../../support/records.js';
import { until } from '../../support/wait.js';
import { fakeService } from '../../support/wire.js';

const read = (path) => readFileSync(inProject(path), 'utf8');

t.test('every series is there from the start, and counts what happens', async (t) => {
  const daemon = await startMonitored(t, { tracker_endpoints: ['127.0.0.1:1'] });
  const before = await daemon.metrics();
  const isCounter = (series) => /_total\{/.test(series);
  t.ok(
    Object.keys(before)
      .filter(isCounter)
      .every((series) => before[series] === 0),
  );

  t.equal((await runBinary(t, ['--probe', daemon.route])).code, 0);
  await daemon.register(signedPeer(newSigner(), newNamespace(), { issuedAtMs: 1 }));
  await until(async () => (await daemon.metrics()).connections === 0);
  const after = await daemon.metrics();
  t.strictSame(Object.keys(after), Object.keys(before));
  t.has(after, {
    'requests_total{type="connect",outcome="served"}': 1,
    'requests_total{type="register",outcome="refused"}': 1,
    'refusals_total{reason="stale-record"}': 1,
    'relayed_bytes_total{direction="to_host"}': 256,
    'relayed_bytes_total{direction="to_caller"}': 256,
    'circuit_ends_total{reason="remote-closed"}': 1,
    'punches_total{nat_pair="unknown"}': 1,
    'trackers{state="down"}': 1,
    circuit_duration_seconds_count: 1,
    records: 0,
  });
  t.notMatch(await (await daemon.get('/metrics')).text(), /^(?!#|nodera_rendezvous_|$)|127\.0\.0/m);
});

t.test('/readyz fails while draining, and /healthz does not', async (t) => {
  const daemon = await startMonitored(t);
  const statuses = () =>
    Promise.all(
      ['/healthz', '/readyz?x', '/other'].map(async (path) => (await daemon.get(path)).status),
    );
  t.strictSame(await statuses(), [200, 200, 404]);
  await daemon.circuit();
  daemon.child.kill('SIGTERM');
  await daemon.logged('draining');
  t.strictSame(await statuses(), [200, 503, 404]);
});

t.test('the alerts, the dashboard and the docs name only metrics that exist', async (t) => {
  const everything = {
    presence_bind_addr: '127.0.0.1:0',
    pool_url: 'redis://127.0.0.1:1',
    pool_secret_hex: '00'.repeat(16),
    pool_route: 'member:1',
  };
  const series = Object.keys(await (await startMonitored(t, everything)).metrics());
  const exported = new Set(series.map((name) => name.replace(/\{.*/, '')));
  for (const path of ['config/alerts.yml', 'config/grafana-dashboard.json']) {
    const named = [...read(path).matchAll(/nodera_rendezvous_(\w+)/g)].map(([, name]) => name);
    t.ok(named.length > 0);
    t.strictSame(
      named.filter((name) => !exported.has(name)),
      [],
      path,
    );
  }
  const page = read('docs/monitoring.md');
  const families = [...exported].map((name) => name.replace(/_(bucket|sum|count)$/, ''));
  t.strictSame(
    families.filter((name) => !page.includes(`\`${name}\``)),
    [],
    'each is documented',
  );
});

t.test('promtool accepts the alerts, and the budget ones fire', needs('promtool'), async (t) => {
  for (const args of [
    ['check', 'rules', 'config/alerts.yml'],
    ['test', 'rules', 'test/services/monitor/alerts.yml'],
  ]) {
    t.has(await execute('promtool', args, { cwd: inProject('') }), { code: 0 });
  }
});

t.test('--probe shows each step with its time', async (t) => {
  const allowed = { allowed_network_ids: ['11'.repeat(16)] };
  const daemon = await startMonitored(t, allowed);
  const { code, stdout } = await runBinary(t, ['--probe', daemon.route, '--config', daemon.config]);
  const steps = [...stdout.matchAll(/^ok +(\w+) +\d+ ms/gm)].map(([, name]) => name);
  t.strictSame(
    [code, steps],
    [0, ['register', 'discover', 'reserve', 'punch', 'circuit', 'leave']],
  );
  t.match(await runBinary(t, ['--probe', daemon.route]), { code: 1, stdout: 'only some networks' });
});

t.test('--probe gives the cause of a failure and its cure, and leaves no record', async (t) => {
  const ample = await startMonitored(t);
  await runBinary(t, ['--probe', ample.route]);
  // This budget runs out in the middle of the probe's circuit.
  const relay_monthly_bytes = (await ample.metrics()).budget_used_bytes - 1500;
  const broke = await startMonitored(t, { relay_monthly_bytes });
  const cases = [
    ['127.0.0.1:1', /FAIL register.*nothing listens.*cure: +start the daemon/s],
    [broke.metrics_bind_addr, /FAIL register.*not a Nodera relay/s],
    [await fakeService(t, (wire) => wire.close()), /FAIL register.*hung up/s],
    [broke.route, /ok +punch.*FAIL circuit/s],
    [broke.route, /FAIL reserve.*budget is spent.*relay_monthly_bytes/s],
  ];
  for (const [route, stdout] of cases)
    t.match(await runBinary(t, ['--probe', route]), { code: 1, stdout });
  t.equal((await broke.metrics()).records, 0);
});

t.test('the unit verifies, and is hardened', needs('systemd-analyze'), async (t) => {
  const unit = inProject('systemd/nodera-rendezvous.service');
  t.has(await execute('systemd-analyze', ['verify', unit]), { code: 0 });
  const { stdout } = await execute('systemd-analyze', ['security', '--offline=true', unit]);
  t.ok(Number(/exposure level for \S+ ([\d.]+)/.exec(stdout)[1]) <= 2);
});

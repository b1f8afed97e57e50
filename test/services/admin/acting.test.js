import { appendFileSync, copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { LEG_KIND } from '#dist/services/pool/legs.js';
import { field } from '#dist/wire/fields.js';
import { encodePacket } from '#dist/wire/frame.js';
import { admin, adminJson, circuitBetween, register } from '../../support/admin.js';
import { inProject, scratch, startBinary, writeConfig } from '../../support/binary.js';
import { fakeTracker } from '../../support/fake-services.js';
import { startMonitored } from '../../support/monitor.js';
import { needs } from '../../support/needs.js';
import { STORE, startPool } from '../../support/pool.js';
import { entry, newId, newNamespace } from '../../support/records.js';
import { until } from '../../support/wait.js';

const BANS_FILE = 'nodera-rendezvous-identity.bans.json';
const KICKED = 'circuit_ends_total{reason="kicked"}';

t.test('kick ends one circuit, or all that an address has, and nothing else', async (t) => {
  const daemon = await startMonitored(t);
  const first = await circuitBetween(daemon, '127.0.0.3', '127.0.0.4');
  const hosted = await circuitBetween(daemon, '127.0.0.3', '127.0.0.2');
  const other = await circuitBetween(daemon, '127.0.0.3', '127.0.0.4');
  const holder = await daemon.reserve(newNamespace(), newId(), '127.0.0.2');

  t.match(await admin(daemon, 'kick', '1'), { code: 0, stdout: 'Ended 1 circuit and 0 other' });
  t.strictSame(await adminJson(daemon, 'kick', '127.0.0.2'), { circuits: 1, connections: 1 });
  await Promise.all(
    [first.host, first.caller, hosted.host, hosted.caller, holder].map((wire) => wire.rest()),
  );
  t.ok(await other.caller.reaches(other.host, 'still here'));
  t.equal((await daemon.metrics())[KICKED], 2);
  t.equal(await register(daemon, '127.0.0.2'), 'admitted', 'a kick is no ban');
});

t.test('a ban kicks, drops records and denies, and outlives a kill', async (t) => {
  const daemon = await startBinary(t);
  const world = newNamespace();
  for (const from of ['127.0.7.1', '127.0.7.200', '127.0.8.1']) await register(daemon, from, world);
  const { host } = await circuitBetween(daemon, '127.0.7.1', '127.0.8.1');

  const ban = { range: '127.0.7.0/24', until: null };
  t.match(await adminJson(daemon, 'ban', ' 127.0.7.9/24'), { ...ban, circuits: 1, records: 2 });
  await host.rest();
  t.equal((await daemon.listAll(world)).length, 1);
  t.equal(await register(daemon, '127.0.7.1'), 'closed');
  t.match(await admin(daemon, 'ban', '127.0.7.1', '--for', '2H'), {
    stdout: /^Banned 127.0.7.1 until .* UTC/,
  });
  t.notMatch(daemon.program.stderr, '127.0.7');
  await daemon.stop('SIGKILL');

  const again = await startBinary(t, {}, { dir: daemon.dir });
  t.equal(await register(again, '127.0.7.200'), 'closed');
  const bans = await adminJson(again, 'bans');
  t.strictSame(bans[0], ban);
  t.equal(Math.round((Date.parse(bans[1].until) - Date.now()) / 600_000), 12);
  t.match((await admin(again, 'bans')).stdout, /127.0.7.0\/24 +for good/);
  t.match(await admin(again, 'unban', '127.0.7.1'), { code: 0, stdout: 'still denied' });
  t.match(await admin(again, 'unban', '127.0.7.0/24'), {
    code: 0,
    stdout: /^Unbanned 127.0.7.0\/24.\n$/,
  });
  t.equal(await register(again, '127.0.7.1'), 'admitted');
});

t.test('a ban ends by itself, and an IPv6 one covers exactly its range', async (t) => {
  const daemon = await startBinary(t);
  await adminJson(daemon, 'ban', '::FFFF:127.0.0.2', '--for', '1s');
  await until(async () => (await register(daemon, '127.0.0.2')) === 'admitted', 15_000, 100);
  t.match(await adminJson(daemon, 'ban', '2001:DB8:0:0::7/64'), {
    range: '2001:db8::/64',
    records: 0,
  });
  t.strictSame(await adminJson(daemon, 'bans'), [{ range: '2001:db8::/64', until: null }]);
});

t.test('format 1 of the bans opens, and a damaged file stops the start', async (t) => {
  const dir = scratch(t);
  copyFileSync(inProject('test/services/admin/bans-format-1.json'), join(dir, BANS_FILE));
  const daemon = await startBinary(t, {}, { dir });
  t.strictSame(await adminJson(daemon, 'bans'), [
    { range: '127.0.7.0/24', until: null },
    { range: '2001:db8::1', until: '2999-01-01T00:00:00.000Z' },
  ]);
  await daemon.stop();
  writeFileSync(join(dir, BANS_FILE), '{"version":1,"bans":[{"range":"x","until":null}]}');
  await t.rejects(startBinary(t, {}, { dir }), /cannot read the bans .* entry 1 is invalid/);
});

t.test('a ban that cannot be saved holds, and the command fails', async (t) => {
  const daemon = await startBinary(t);
  mkdirSync(join(daemon.dir, BANS_FILE));
  t.match(await admin(daemon, 'ban', '127.0.0.2'), { code: 1, stderr: 'a restart would undo it' });
  t.equal(await register(daemon, '127.0.0.2'), 'closed');
  t.match((await adminJson(daemon, 'status')).problems, [{ text: 'the bans cannot be saved' }]);
});

t.test('what cannot be done exits 1, says why, and changes nothing', async (t) => {
  const daemon = await startBinary(t);
  for (const [args, cause] of [
    [['kick', '7'], 'no open circuit has the id 7'],
    [['kick', '127.0.0.9'], 'has no circuit or connection'],
    [['ban', 'example.org'], 'is not an IP address'],
    [['ban', '127.0.0.9', '--for', 'soon'], '--for must be'],
    [['ban', '127.0.0.9', '--for', '9999d'], '3650d at most'],
    [['ban', '127.0.0.9', '127.0.0.8'], 'too many arguments'],
    [['unban', '127.0.0.9'], 'there is no ban'],
    [['budget', '--used', '1,500GB'], '--used has a comma'],
    [['budget', '--used', '120'], 'add a unit'],
    [['stats'], 'Did you mean status'],
  ])
    t.match(await admin(daemon, ...args), { code: 1, stdout: /^$/, stderr: cause }, args.join(' '));
  t.match(JSON.parse((await admin(daemon, 'kick', '7', '--json')).stdout), {
    error: 'no open circuit',
  });
  t.strictSame(await adminJson(daemon, 'bans'), []);
});

t.test('a pause refuses new work and tells trackers, and what is open goes on', async (t) => {
  const tracker = await fakeTracker(t);
  const daemon = await startMonitored(t, { tracker_endpoints: [tracker.route] });
  const [namespace, id] = [newNamespace(), newId()];
  const holder = await daemon.reserve(namespace, id);
  const { host, caller } = await daemon.circuit();

  t.strictSame(await adminJson(daemon, 'pause'), { state: 'paused' });
  t.match((await daemon.reserve(namespace, newId())).grant, {
    accepted: false,
    reason: 'draining',
  });
  t.match(await (await daemon.dial(namespace, id)).next(), { detail: 'draining' });
  t.equal(await register(daemon), 'admitted');
  t.equal((await daemon.get('/readyz')).status, 503);
  await until(() => tracker.heard.at(-1)?.lifecycle === 'draining');
  t.ok(await caller.reaches(host, 'still here'));

  t.match(await admin(daemon, 'resume'), { code: 0, stdout: 'Serving' });
  await until(() => tracker.heard.at(-1).lifecycle === 'serving');
  t.equal((await daemon.get('/readyz')).status, 200);
  await daemon.dial(namespace, id);
  t.match(await holder.next(), { type: 'incoming' }, 'with nowhere to go, the holder stayed');

  daemon.child.kill('SIGTERM');
  await daemon.logged('graceMs');
  t.match(await adminJson(daemon, 'status'), { state: 'draining' });
  t.match(await admin(daemon, 'resume'), { code: 1, stderr: 'is stopping' });
});

t.test('a pause sends reserved peers to another relay', async (t) => {
  const tracker = await fakeTracker(t, { entries: [entry('other.example.org:25601')] });
  const daemon = await startBinary(t, { tracker_endpoints: [tracker.route] });
  await daemon.logged('listed by a tracker');
  const holder = await daemon.reserve(newNamespace(), newId());
  t.match(await admin(daemon, 'pause'), { code: 0, stdout: 'Paused' });
  t.match(await holder.next(), { type: 'drainNotice', reason: 'operator', entries: { length: 1 } });
  t.equal(await holder.next(), undefined);
});

t.test('reload prints what changed, or the problems', async (t) => {
  const daemon = await startBinary(t);
  writeConfig(daemon.dir, { max_records: 5, bind_addr: '127.0.0.2:0' });
  t.match(await admin(daemon, 'reload'), {
    code: 1,
    stdout: /max_records: 200000 -> 5\n +bind_addr: .* needs a restart/,
  });

  writeFileSync(daemon.config, 'max_records = = 7');
  t.match(await admin(daemon, 'reload'), { code: 1, stdout: /nothing has changed.*line 1/s });
  t.match((await adminJson(daemon, 'status')).problems, [
    { code: 'restart-needed' },
    { code: 'not-reloaded' },
  ]);

  writeConfig(daemon.dir, { max_records: 5 });
  t.strictSame(await adminJson(daemon, 'reload'), { changes: [], needRestart: [], problems: [] });
  t.strictSame((await adminJson(daemon, 'status')).problems, []);
});

t.test('budget --used sets the count, at once and on disk', async (t) => {
  const settings = { relay_monthly_bytes: '1GB' };
  const daemon = await startBinary(t, settings);
  const { host } = await daemon.circuit();
  t.match(await admin(daemon, 'budget', '--used', '1 gb'), {
    code: 0,
    stdout: 'It is spent, and comes back on',
  });
  await host.rest();
  t.match(await adminJson(daemon, 'status'), {
    state: 'budget-exhausted',
    problems: [{ code: 'budget-spent' }],
  });
  await adminJson(daemon, 'budget', '--used', '250MB');
  await daemon.stop('SIGKILL');

  const again = await startBinary(t, settings, { dir: daemon.dir });
  t.match(await adminJson(again, 'budget'), { usedBytes: 250e6, limitBytes: 1e9 });
  await t.resolves(again.circuit());
});

t.test('in a pool', needs(STORE), async (t) => {
  const allowed_addresses = ['127.0.0.2', '127.0.0.3'];
  const {
    members: [a, b],
  } = await startPool(t, 2, { allowed_addresses });
  const across = () => circuitBetween(a, '127.0.0.2', '127.0.0.3', { via: b, bytes: 1000 });
  const { host, caller } = await across();
  t.equal(await register(a, '127.0.0.1'), 'closed', 'members are exempt, but their address is not');
  t.equal((await (await a.open('127.0.0.9')).rest()).length, 0);
  for (const member of [a, b]) {
    await adminJson(member, 'reload');
    t.match(await adminJson(member, 'circuits'), [{ caller: '127.0.0.2', host: '127.0.0.3' }]);
  }
  t.ok(await caller.reaches(host, 'a reload cuts no leg'));

  const posing = await a.open('127.0.0.9');
  const { 'refusals_total{reason="denied"}': denied } = await a.metrics();
  posing.write(encodePacket(LEG_KIND, [field.bytes(1, Buffer.alloc(99))]).subarray(0, 40));
  await posing.rest();
  t.has(await a.metrics(), { 'refusals_total{reason="denied"}': denied + 1 });

  await register(a, '127.0.0.2');
  await until(async () => (await b.metrics()).records === 1);
  t.match(await adminJson(a, 'ban', '127.0.0.2'), { circuits: 1, records: 1 });
  await caller.rest();
  await until(async () => (await b.metrics()).records === 0);
  t.equal(await register(b, '127.0.0.2'), 'closed');

  await adminJson(a, 'unban', '127.0.0.2');
  await until(async () => (await b.metrics()).bans === 0);
  const denial = await across();
  appendFileSync(a.config, '\ndenied_addresses = ["127.0.0.2"]\n');
  await adminJson(a, 'reload');
  await t.resolves(denial.caller.rest(), 'a reload kicks a caller who came through another member');

  const holder = await a.reserve(newNamespace(), newId(), '127.0.0.3');
  await adminJson(a, 'pause');
  t.match(await holder.next(), { type: 'drainNotice' });
  t.equal(await holder.next(), undefined);
  await adminJson(a, 'resume');
  await t.resolves(circuitBetween(a, '127.0.0.3', '127.0.0.3', { via: b }));
});

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { sized } from '#dist/wire/bytes.js';
import { admin, adminJson, circuitBetween, register } from '../support/admin.js';
import { reload, runBinary, scratch, startBinary, writeConfig } from '../support/binary.js';
import { startMonitored } from '../support/monitor.js';
import { newId, newNamespace } from '../support/records.js';
import { Dialler, freePort } from '../support/wire.js';

const routeOf = async (dialler) => (await dialler.reserve(newNamespace(), newId())).grant.route;

t.test(
  'one daemon listens on several addresses, and tells each peer a route that it can use',
  async (t) => {
    const port = await freePort();
    const bind_addr = [`127.0.0.1:${port}`, `[::]:${port}`];
    const v4 = await startBinary(t, {
      bind_addr,
      advertised_routes: ['[2001:db8::1]:7', 'tcp://192.0.2.1:7'],
    });
    const v6 = new Dialler(t, port, '::1');
    t.equal(v4.program.stdout, `nodera-rendezvous: listening on ${bind_addr[0]}\n`);
    t.strictSame([await routeOf(v4), await routeOf(v6)], ['192.0.2.1:7', '[2001:db8::1]:7']);
    const { host, caller } = await v4.circuit({ via: v6 });
    t.ok(await caller.reaches(host, 'across families'));

    await reload(v4, { bind_addr, advertised_routes: ['192.0.2.1:7', 'relay.example.org:7'] });
    t.equal(await routeOf(v6), 'relay.example.org:7');
    await reload(v4, { bind_addr, advertised_routes: ['192.0.2.1:7'] });
    t.equal(await routeOf(v6), `[::1]:${port}`);

    await t.rejects(
      startBinary(t, { bind_addr: ['127.0.0.1:0', bind_addr[0]] }),
      /bind_addr .*EADDRINUSE/,
    );
    await t.rejects(startBinary(t, { bind_addr: [] }), /at least one address/);
  },
);

t.test('allowed_addresses closes all others, loopback too, and a reload kicks', async (t) => {
  const presencePort = await freePort();
  const presence_bind_addr = `127.0.0.1:${presencePort}`;
  const settings = { allowed_addresses: ['127.0.5.0/24'], presence_bind_addr };
  const daemon = await startMonitored(t, settings);
  t.equal((await (await daemon.open()).rest()).length, 0);
  const presence = await new Dialler(t, presencePort).open();
  t.equal((await presence.write('GET / HTTP/1.0\r\n\r\n').rest()).length, 0);
  const [kept, denied, unlisted] = [
    await circuitBetween(daemon, '127.0.5.1', '127.0.5.2'),
    await circuitBetween(daemon, '127.0.5.1', '127.0.5.3'),
    await circuitBetween(daemon, '127.0.5.200', '127.0.5.2'),
  ];

  await reload(daemon, { allowed_addresses: ['127.0.5.0/25'], denied_addresses: ['127.0.5.3'] });
  await Promise.all([denied.caller.rest(), unlisted.host.rest()]);
  t.ok(await kept.caller.reaches(kept.host, 'still here'));
  t.equal(await register(daemon, '127.0.5.3'), 'closed');
  t.match(await daemon.metrics(), {
    'circuit_ends_total{reason="kicked"}': 2,
    'refusals_total{reason="denied"}': 2,
  });
});

t.test('budget_counts = "both" counts what is received too, wanted or not', async (t) => {
  for (const [budget_counts, expected] of [
    ['outgoing', 108],
    ['BOTH', 236],
  ]) {
    const daemon = await startBinary(t, { budget_counts });
    await circuitBetween(daemon, '127.0.0.2', '127.0.0.3', { bytes: 1e6 });
    await (await daemon.open()).write(sized(Buffer.alloc(200_000))).rest();
    const { usedBytes } = await adminJson(daemon, 'budget');
    t.ok(Math.abs(usedBytes / 1e4 - expected) < 2, `${usedBytes} bytes, with headers and acks`);
  }
});

t.test('a usage file without a reset day opens whole, and a new day keeps its count', async (t) => {
  const dir = scratch(t);
  const path = join(dir, 'nodera-rendezvous-identity.usage.json');
  const month = new Date().toISOString().slice(0, 7);
  writeFileSync(path, JSON.stringify({ version: 1, months: { '2020-01': 5, [month]: 777 } }));
  for (const budget_reset_day of [28, 2]) {
    const daemon = await startBinary(t, { budget_reset_day }, { dir });
    const { usedBytes, resetsAt } = await adminJson(daemon, 'budget');
    t.strictSame([usedBytes, new Date(resetsAt).getUTCDate()], [777, budget_reset_day]);
    await daemon.stop();
  }
  t.match(JSON.parse(readFileSync(path)), { version: 1, resetDay: 2, months: { '2020-01': 5 } });
});

t.test('units, in the file and in the environment', async (t) => {
  const config = writeConfig(scratch(t), {
    relay_monthly_bytes: '1.5TB',
    drain_grace_seconds: '10m',
  });
  const check = (env) => runBinary(t, ['--config', config, '--check-config'], env);
  const { stdout } = await check({ NODERA_RENDEZVOUS_RESERVATION_MAX_BYTES: '32 mib' });
  for (const line of [
    'relay_monthly_bytes = 1500000000000 ',
    'drain_grace_seconds = 600 ',
    'reservation_max_bytes = 33554432 ',
  ])
    t.match(stdout, line);
  const refused = await check({
    NODERA_RENDEZVOUS_RELAY_MONTHLY_BYTES: '1,500GB',
    NODERA_RENDEZVOUS_RELAY_BYTES_PER_SECOND: '100Mb',
    NODERA_RENDEZVOUS_BUDGET_RESET_DAY: '32',
    NODERA_RENDEZVOUS_BUDGET_COUNTS: 'incoming',
  });
  t.match(refused, { code: 1, stderr: /comma.*from 1 to 31.*outgoing, both.*could mean bits/s });
});

t.test('a secret can come from a file', async (t) => {
  const variable = 'NODERA_RENDEZVOUS_RESERVATION_HMAC_KEY_HEX';
  const path = join(scratch(t), 'secret');
  async function check(content, env = {}) {
    writeFileSync(path, content);
    const { stdout, stderr } = await runBinary(t, ['--check-config'], {
      [`${variable}_FILE`]: path,
      ...env,
    });
    return stdout + stderr;
  }
  t.match(
    await check('\ufeffC0FFEE\r\n', { [variable]: '' }),
    new RegExp(`= "\\*+" +# ${variable}_FILE`),
  );
  t.match(await check('\n'), 'the file is empty');
  t.match(await check('xyz'), 'hex digits');
  t.match(await check('c0ffee', { [variable]: 'ab' }), 'is set too');
  const mistaken = await check('', { [`${variable}_FILE`]: 'c0ffee' });
  t.match(mistaken, 'cannot be read: ENOENT');
  t.notMatch(mistaken, 'c0ffee');
  t.match(await check('ab', { NODERA_RENDEZVOUS_LOG_LEVEL_FILE: path }), 'only a secret setting');
  t.match((await runBinary(t, ['--print-env'])).stdout, `${variable}_FILE\n`);
});

t.test('input is billed only from the reload on, and admin top shows who sent it', async (t) => {
  const daemon = await startBinary(t);
  const { host, caller } = await circuitBetween(daemon, '127.0.0.2', '127.0.0.3', { bytes: 1e6 });
  await reload(daemon, { budget_counts: 'both' });
  await caller.reaches(host, 'one more');
  t.ok((await adminJson(daemon, 'budget')).usedBytes < 1.1e6);

  await (await daemon.open('127.0.0.5')).write(sized(Buffer.alloc(200_000))).rest();
  const uploader = (await adminJson(daemon, 'top')).find(({ address }) => address === '127.0.0.5');
  t.ok(uploader.bytes > 210_000 && uploader.bytes < 220_000, `${uploader.bytes} bytes`);
});

t.test('a budget without pacing that will not last is a problem', async (t) => {
  const budget_reset_day = new Date(Date.now() - 4 * 86_400_000).getUTCDate();
  const daemon = await startBinary(t, { relay_monthly_bytes: '1GB', budget_reset_day });
  await adminJson(daemon, 'budget', '--used', '700MB');
  t.match((await adminJson(daemon, 'status')).problems, [{ code: 'budget-short' }]);
  await reload(daemon, { relay_monthly_bytes: '100GB', budget_reset_day });
  t.strictSame((await adminJson(daemon, 'status')).problems, []);
});

t.test('mistakes that units and lists invite are named', async (t) => {
  const config = writeConfig(scratch(t), {
    bind_addr: ['0.0.0.0:25601', '127.0.0.1:25602'],
    tracker_endpoints: ['127.0.0.1:1'],
  });
  const check = async () => (await runBinary(t, ['--config', config, '--check-config'])).stderr;
  t.match(await check(), 'must name this host');
  writeFileSync(config, 'relay_monthly_bytes = 400GB');
  t.match(await check(), 'needs quotes');
});

t.test('the status tells pacing, a spent budget and a spent reserve apart', async (t) => {
  const budget_reset_day = new Date(Date.now() - 4 * 86_400_000).getUTCDate();
  const daemon = await startBinary(t, { relay_monthly_bytes: '400GB', budget_reset_day });
  const statusAt = async (used) => {
    await adminJson(daemon, 'budget', '--used', used);
    return (await admin(daemon, 'status')).stdout;
  };
  t.match(await statusAt('80GB'), 'would run out early, so heavy users will be slowed');
  t.match(await statusAt('400GB'), 'is spent: relaying stops');
  t.match(await statusAt('408GB'), 'and its reserve are spent: nothing is served');
  await daemon.logged('nothing is served');
});

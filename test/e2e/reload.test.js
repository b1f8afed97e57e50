import { readFileSync } from 'node:fs';
import t from 'tap';
import {
  BINARY,
  inProject,
  reload,
  runBinary,
  scratch,
  startBinary,
  writeConfig,
} from '../support/binary.js';
import { fakeTracker } from '../support/fake-services.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { until } from '../support/wait.js';

const NETWORK = '6126DD91-00D4-3B5B-8990-082DF377EF16';
const OURS = `${NETWORK.replaceAll('-', '').toLowerCase()}11`;

t.test('denied addresses and other networks are kept out', async (t) => {
  const lists = { denied_addresses: ['127.0.9.0/24'], allowed_network_ids: [NETWORK] };
  const daemon = await startBinary(t, lists);
  t.equal((await (await daemon.open('127.0.9.9')).rest()).length, 0);
  t.equal(await daemon.register(signedPeer(newSigner(), OURS)), 'admitted');
  t.equal(await daemon.register(signedPeer(newSigner(), newNamespace())), 'denied');
  t.equal((await daemon.reserve(newNamespace(), newId())).grant.reason, 'denied');
  t.equal((await daemon.reserve(OURS, newId())).grant.accepted, true);
});

t.test('SIGHUP applies limits, lists and the log level, and cuts no circuit', async (t) => {
  const dropped = await fakeTracker(t);
  const added = await fakeTracker(t);
  const daemon = await startBinary(t, { tracker_endpoints: [dropped.route] });
  const { host, caller } = await daemon.circuit();
  const theirs = newNamespace();
  const connected = await daemon.open('127.0.9.9');
  await daemon.register(signedPeer(newSigner(), theirs));
  t.equal((await daemon.discover(theirs)).records.length, 1);
  const holders = [
    await daemon.reserve(OURS, newId(), '127.0.9.9'),
    await daemon.reserve(theirs, newId()),
  ];
  const changes = {
    tracker_endpoints: [added.route],
    log_level: 'debug',
    reservation_max_bytes: 3,
    denied_addresses: ['127.0.9.9'],
    allowed_network_ids: [NETWORK],
  };
  const { applied } = await reload(daemon, { ...changes, identity_file: 'other.bin' });
  t.strictSame(applied.sort(), Object.keys(changes).sort());
  t.strictSame((await daemon.logged('need a restart')).keys, ['identity_file']);

  for (const holder of holders) t.equal(await holder.next(), undefined);
  t.ok(await caller.reaches(host, 'still here'));
  t.equal((await daemon.reserve(OURS, newId())).grant.maxBytes, 3);
  t.strictSame((await daemon.discover(theirs)).records, []);
  t.equal(await connected.next(), undefined);
  t.equal(await daemon.discover(OURS, '127.0.9.9'), undefined);
  t.match(await daemon.logged('127.0.9.9'), { level: 20 });
  t.ok(await until(() => added.heard.length === 1 && dropped.heard[1]?.lifecycle === 'stopped'));
});

t.test('a bad file changes nothing, and says why', async (t) => {
  const daemon = await startBinary(t, { reservation_max_bytes: 5 });
  const bad = await reload(daemon, {
    reservation_max_bytes: 6,
    denied_addresses: ['::1', '1.2.3.4/33'],
  });
  t.match(bad, { level: 50, problems: [/^denied_addresses .+entry 2 must be/] });
  t.match(await reload(daemon, 'reservation_max_bytes ='), { problems: [/line 1/] });
  t.equal((await daemon.reserve(OURS, newId())).grant.maxBytes, 5);
});

t.test('--check-config gives each value and its source, and no secret', async (t) => {
  const config = writeConfig(scratch(t), { max_records: 7, reservation_hmac_key_hex: 'c0ffee' });
  const check = (env) =>
    runBinary(t, ['--config', config, '--check-config', '--bind', '[::1]:9'], env);
  const { code, stdout } = await check({ NODERA_RENDEZVOUS_LOG_LEVEL: 'WARN' });
  t.equal(code, 0);
  t.match(stdout, /^bind_addr = "\[::1\]:9" +# --bind$/m);
  t.match(stdout, /^log_level = "warn" +# NODERA_RENDEZVOUS_LOG_LEVEL$/m);
  t.match(stdout, /^max_records = 7 +# .+config\.toml$/m);
  t.match(stdout, /^max_namespaces = 10000 +# default$/m);
  t.notMatch(stdout, 'c0ffee');
  t.match(await check({ NODERA_RENDEZVOUS_LOG_LEVEL: 'loud' }), { code: 1, stderr: 'log_level' });
});

t.test('SIGUSR1 and SIGUSR2 are logged, and neither ends it nor opens a debugger', async (t) => {
  const daemon = await startBinary(t);
  for (const signal of ['SIGUSR1', 'SIGUSR2']) {
    daemon.child.kill(signal);
    t.match(await daemon.logged(signal), { msg: /ignored/ });
  }
  t.equal(await daemon.stop(), 0);
  t.notMatch(daemon.program.stderr, 'Debugger');
});

t.test('SIGHUPs while the program loads do not end it', async (t) => {
  const command = [
    process.execPath,
    '--import',
    inProject('test/support/early-hangups.js'),
    BINARY,
  ];
  const daemon = await startBinary(t, {}, { command });
  t.equal((await daemon.discover(newNamespace())).type, 'peers');
  const unit = readFileSync(inProject('systemd/nodera-rendezvous.service'), 'utf8');
  t.match(unit, /^RestartForceExitStatus=.*SIGHUP/m, 'an even earlier one restarts it');
});

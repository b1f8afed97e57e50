import { randomUUID } from 'node:crypto';
import t from 'tap';
import { Tally } from '#dist/services/admin/tally.js';
import { TUNNEL_NETWORK } from '#dist/tunnel/invite.js';
import { admin, adminJson, circuitBetween, register } from '../../support/admin.js';
import { BINARY, launch, reload, startBinary } from '../../support/binary.js';
import { FakeClock } from '../../support/fake-clock.js';
import { fakeTracker } from '../../support/fake-services.js';
import { startMonitored } from '../../support/monitor.js';
import { newId, newNamespace } from '../../support/records.js';
import { until } from '../../support/wait.js';
import { freePort } from '../../support/wire.js';

const HOUR_MS = 3_600_000;

t.test('status has the problems that the page and the log have, as plain text', async (t) => {
  const tracker = await fakeTracker(t, { accepted: false, reason: 'go\x1b[2J\naway' });
  const settings = { advertised_routes: ['relay.example.org:25601'], relay_monthly_bytes: '1GB' };
  const daemon = await startMonitored(t, { ...settings, tracker_endpoints: [tracker.route] });
  const logged = await daemon.logged('refuses');
  await register(daemon);

  const status = await adminJson(daemon, 'status');
  t.match(status, {
    state: 'serving',
    routes: settings.advertised_routes,
    counts: { records: 1 },
    budget: { limitBytes: 1e9 },
  });
  t.strictSame(
    status.problems.map(({ text, cure }) => [text, cure]),
    [[logged.msg, logged.cure]],
  );
  t.match(await (await daemon.get('/')).text(), `Needs attention: ${logged.msg}`);
  const { stdout } = await admin(daemon, 'status');
  t.match(stdout, /^Serving. Needs attention: a tracker refuses this service\n.*go\?\[2J\?away/);
  t.match(
    stdout,
    /Routes +relay.example.org:25601: told to all peers and trackers\n.* 1 record in 1 world/,
  );

  await reload(daemon, { ...settings, metrics_bind_addr: daemon.metrics_bind_addr });
  t.strictSame((await adminJson(daemon, 'status')).problems, [], 'a removed tracker is no problem');
});

t.test(
  'top and circuits show who causes the traffic, which the log and the page never do',
  async (t) => {
    const presence_bind_addr = `127.0.0.1:${await freePort()}`;
    const daemon = await startMonitored(t, { presence_bind_addr });
    await fetch(`http://${presence_bind_addr}/v1/presence/${newId()}`);
    t.strictSame(await adminJson(daemon, 'top'), [], "presence's callers are not shown");
    const ended = await circuitBetween(daemon, '127.0.0.2', '127.0.0.3', { bytes: 2e6 });
    ended.caller.socket.resetAndDestroy();
    await ended.host.rest();
    await circuitBetween(daemon, '127.0.0.2', '127.0.0.44', { bytes: 1e6 });
    await daemon.circuit({ from: '127.0.0.5' });
    await daemon.discover(newNamespace(), '127.0.0.6');

    const top = await adminJson(daemon, 'top');
    t.strictSame(
      top.map(({ address, bytes, circuits }) => [address, Math.round(bytes / 1e4), circuits]),
      [
        ['127.0.0.2', 300, 1],
        ['127.0.0.3', 200, 0],
        ['127.0.0.44', 100, 1],
        ['127.0.0.5', 0, 1],
        ['127.0.0.6', 0, 0],
      ],
    );
    const lines = (await admin(daemon, 'top')).stdout.trimEnd().split('\n');
    t.match(lines, [
      /^ADDRESS +LAST DAY +NOW +CIRCUITS +CONNECTIONS +RECORDS$/,
      /^127.0.0.2 +3 MB +\S+ .?B\/s +1 +\d +0$/,
    ]);
    t.equal(new Set(lines.map(({ length }) => length)).size, 1, 'the columns are aligned');
    t.match(await adminJson(daemon, 'circuits'), [
      { id: 2, caller: '127.0.0.2', host: '127.0.0.44', bytes: 1e6 },
      { id: 3 },
    ]);
    t.match(
      (await admin(daemon, 'circuits')).stdout,
      / 2 +127.0.0.2 +127.0.0.44 +tcp, tcp +1 MB +\d+ s\n/,
    );
    t.notMatch(daemon.program.stderr + (await (await daemon.get('/')).text()), '127.0.0.2');
  },
);

t.test('top counts the refusals that an address is sent', async (t) => {
  const daemon = await startBinary(t, { per_ip_query_quota: 1 });
  for (let i = 0; i < 20; i++) await daemon.discover(newNamespace(), '127.0.0.2');
  const { usedBytes } = await adminJson(daemon, 'budget');
  t.ok(usedBytes > 1000);
  t.match(await adminJson(daemon, 'top'), [{ address: '127.0.0.2', bytes: usedBytes }]);
});

t.test('top shows who holds records and connections, even silent ones', async (t) => {
  const daemon = await startBinary(t);
  for (let i = 0; i < 3; i++) await register(daemon, '127.0.0.2');
  for (let i = 0; i < 5; i++) await daemon.open('127.0.0.3');
  t.match(await adminJson(daemon, 'top'), [
    { address: '127.0.0.2', connections: 0, records: 3 },
    { address: '127.0.0.3', connections: 5, records: 0, bytes: 0 },
  ]);
});

t.test('a long table is cut unless --all is given, and --watch goes on', async (t) => {
  const daemon = await startBinary(t);
  for (let i = 1; i <= 25; i++) await register(daemon, `127.0.1.${i}`);
  t.match((await admin(daemon, 'top')).stdout, /^(.*\n){21}… and 5 more/);
  t.equal((await admin(daemon, 'top', '--all')).stdout.match(/^127/gm).length, 25);

  const watch = launch(t, [BINARY, 'admin', 'top', '--watch', '--config', daemon.config], {
    cwd: daemon.dir,
  });
  await until(() => watch.stdout);
  await circuitBetween(daemon, '127.0.0.9', '127.0.0.9', { bytes: 1e6 });
  await until(() => /127.0.0.9 +1 MB/.test(watch.stdout));
  await daemon.stop('SIGKILL');
  t.equal(await watch.exited, 1);
});

t.test('worlds gives the id that allowed_network_ids takes, for a denied world too', async (t) => {
  const [ours, theirs] = [randomUUID(), randomUUID()];
  const worldOf = (uuid) => `${uuid.replaceAll('-', '')}${'ab'.repeat(32)}`;
  const daemon = await startBinary(t, { allowed_network_ids: [ours] });
  await register(daemon, undefined, worldOf(ours));
  await circuitBetween(daemon, '127.0.0.2', '127.0.0.3', { bytes: 5000, namespace: worldOf(ours) });
  t.equal(await register(daemon, undefined, worldOf(theirs)), 'denied');
  await daemon.discover(worldOf(theirs));
  await daemon.reserve(worldOf(theirs), newId());

  const worlds = await adminJson(daemon, 'worlds');
  const genesisHash = 'ab'.repeat(32);
  t.strictSame(worlds, [
    { networkId: ours, genesisHash, records: 1, bytes: 5000, deniedRequests: 0, deniedKeys: [] },
    { networkId: theirs, genesisHash, records: 0, bytes: 0, deniedRequests: 3, deniedKeys: [] },
  ]);
  t.match((await admin(daemon, 'worlds')).stdout, new RegExp(`${ours} +abababababab +1 +5 kB +0`));
  await reload(daemon, { allowed_network_ids: [worlds[1].networkId] });
  t.equal(await register(daemon, undefined, worldOf(theirs)), 'admitted');
});

t.test(
  'a tally stays bounded in a crowd, keeps its heavy keys, and forgets after a day',
  async (t) => {
    const clock = new FakeClock();
    const tally = new Tally(clock, 100);
    const pass = (ms) => {
      clock.advance(ms);
      tally.tick();
    };
    for (let second = 0; second < 10; second++) {
      tally.add('heavy', 1000);
      for (let i = 0; i < 5000; i++) tally.add(`${second} ${i}`, 1);
      pass(1000);
    }
    t.ok(tally.totals().size <= 100);
    t.equal(tally.totals().get('heavy'), 10_000);
    t.equal(tally.perSecond('heavy'), 1000);

    for (let hour = 0; hour < 23; hour++) pass(HOUR_MS);
    t.strictSame([tally.totals().get('heavy'), tally.perSecond('heavy')], [10_000, 0]);
    pass(HOUR_MS);
    t.equal(tally.totals().size, 0);
  },
);

t.test('worlds marks the id that every tunnel shares', async (t) => {
  const daemon = await startBinary(t);
  await register(daemon, undefined, TUNNEL_NETWORK + newNamespace().slice(32));
  t.match((await admin(daemon, 'worlds')).stdout, /6e6f6465-.* any tunnel\n/);
});

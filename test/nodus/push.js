// Which push notices are sent, and to whom. It needs namespaces of its own: npm run test:push
import t from 'tap';
import { FakeClock } from '../support/fake-clock.js';
import { sleep, until } from '../support/wait.js';
import { randomShard, version } from './support/data.js';
import { newAccount } from './support/peers.js';
import { PushService, VAPID, conflict, enterPushNetwork, gets } from './support/push-service.js';
import { startNodus, startOnFakeClock } from './support/relay.js';
import { rebuild } from './support/snapshot.js';

await enterPushNetwork();
t.setTimeout(180_000);
t.jobs = 3;
const service = await PushService.start(t);
const SETTINGS = { ...VAPID, expo_push_url: service.expoUrl, registration: 'open' };
const ALL = ['conflicts', 'sync_complete', 'device_offline'];

/** An account whose device has a browser's subscription and a phone's, which are `both`. */
async function subscribed(site) {
  const { device, node } = await newAccount(site);
  const both = [await service.browser().subscribe(device), await service.phone().subscribe(device)];
  return { site, device, node, both };
}

/** The clock starts at the real time, by which the service judges a token's expiry. */
async function start(test) {
  const site = await startOnFakeClock(test, SETTINGS, new FakeClock(Date.now()));
  // Moving the clock times out a delivery that is under way, so a surplus one may show only here.
  test.teardown(() => t.notMatch(site.log(), 'not delivered', `none is cut short: ${test.name}`));
  return subscribed(site);
}

/** Moves the clock, while `peers` send heartbeats. */
async function pass({ clock }, seconds, ...peers) {
  for (let left = seconds; left > 0; left -= 20) {
    clock.advance(Math.min(left, 20) * 1000);
    for (const { id, socket } of peers) await socket.attempt('heartbeat', { id });
  }
}

/** The relay sees a socket close a moment after the peer does. */
async function leave({ socket }) {
  await socket.close();
  await sleep(50);
}

async function causeAll({ site, device, node }, ...present) {
  await leave(node);
  await pass(site, 120, device, ...present);
  await node.connect();
  await device.commit(...conflict(`secret-file-${device.sequence}`));
  await node.hold(await device.addFile(`secret-file-${device.sequence}`));
}

t.test('a notice has a title, a body and its category, and names no file', async (t) => {
  const account = await start(t);
  await causeAll(account);
  await gets(t, account.both, ALL);
  for (const { title, body, ...rest } of account.both.flatMap(({ notices }) => notices)) {
    t.match({ title, body }, { title: /\w/, body: /\w/ });
    t.strictSame(rest, { data: { type: rest.data.type } });
    t.notMatch(title + body, 'secret-file');
  }
});

t.test('no notice goes to another account', async (t) => {
  const account = await start(t);
  const other = await subscribed(account.site);
  await causeAll(account, other.device, other.node);
  await gets(t, account.both, ALL);
  await gets(t, other.both, []);
});

t.test('conflicts: one notice for each file that gains a flagged version', async (t) => {
  const { device, node, both } = await start(t);
  const add = (id, more) => ['FILE_VERSION_ADDED', version(id, more)];
  const child = (id, version_number) => add(id, { version_number, parent_version_id: 1 });
  await device.commit(add('a'), add('a'), child('a', 2));
  await device.commit(add('settled', { conflict_status: 'resolved' }));
  await gets(t, both, [], 'nothing is flagged yet');
  const events = await device.commit(child('a', 3));
  await gets(t, both, ['conflicts'], 'two children of one parent');
  await device.batch([{ ...events[0], origin_sequence: ++device.sequence }]);
  await device.commit(child('a', 4), ['FILE_CREATED', { file_id: 'a' }]);
  await gets(t, both, [], 'the same file again');
  await node.commit(add('b', { conflict_status: 'flagged' }));
  await gets(t, both, ['conflicts'], 'flagged by a node');
  await device.commit(...conflict('c'), add('c', { version_hash: 'third' }), ...conflict('d'));
  await gets(t, both, ['conflicts', 'conflicts'], 'two files in one batch');
  await device.ask('POST /files/c/conflicts/resolve');
  await gets(t, both, [], 'resolving is no news');
});

t.test('a batch that is rolled back sends nothing, and uses up no notice', async (t) => {
  const { device, both } = await start(t);
  const events = [...conflict('a'), ['FILE_CREATED', {}]].map((change) => device.event(...change));
  t.has(await device.batch(events), { ok: false, reason: 'rejected' });
  await device.addFile();
  await gets(t, both, []);
  await device.commit(...conflict('a'));
  await gets(t, both, ['conflicts']);
});

t.test('a snapshot, and the events replayed after it, send nothing', async (t) => {
  const { site, device, node, both } = await start(t);
  await device.commit(...conflict('replayed'));
  await node.hold(await device.addFile());
  await gets(t, both, ['conflicts', 'sync_complete']);
  await pass(site, 61, device, node);
  const shard = { file_id: 'old', version_number: 1, shard_index: 0 };
  const tables = {
    file_version: [version('old', { conflict_status: 'flagged' })],
    shard_hash: [{ ...shard, shard_hash: randomShard().hash }],
  };
  t.strictSame(await rebuild(node, tables), []);
  t.equal((await device.file('replayed')).versions[0].conflict_status, 'flagged');
  await device.addFile();
  await pass(site, 61, device, node);
  await gets(t, both, []);
  await device.commit(...conflict());
  await gets(t, both, ['conflicts']);
});

t.test('sync_complete: one notice for each version whose shards are all stored', async (t) => {
  const { site, device, node, both } = await start(t);
  const second = await (await device.pair()).connect();
  const aMinute = () => pass(site, 61, device, node, second);
  await device.commit(['FILE_VERSION_ADDED', version('a', { shard_count: 2 })]);
  const shards = [await device.buffer('a', node), await device.buffer('a', node, undefined, 1)];
  const [first, last] = await node.socket.all('pending_notify');
  await node.store(first);
  await second.hold('a', shards[0]);
  await second.hold('a', randomShard(), { shard_index: 2 });
  await node.fetch(last);
  await gets(t, both, [], 'neither a second copy nor a stray index stands in for the last shard');
  await node.ack(last, 'verified');
  await gets(t, both, ['sync_complete'], 'by an ack');

  await aMinute();
  await node.hold('a', shards[1], { shard_index: 1 });
  await second.hold('a', shards[1], { shard_index: 1 });
  await node.hold('unknown');
  await aMinute();
  await gets(t, both, [], 'not for a repeat, another copy or an unknown version');

  await device.commit(['FILE_VERSION_ADDED', version('a', { version_number: 2 })]);
  await node.hold('a', randomShard(), { version_number: 2 });
  await gets(t, both, ['sync_complete'], 'by FILE_SHARD_STORED, for the next version');
});

t.test('sync_complete: an account gets at most one notice a minute', async (t) => {
  const { site, device, node, both } = await start(t);
  const other = await subscribed(site);
  const store = async () => node.hold(await device.addFile());
  await pass(site, 45, device, node, other.device, other.node);
  await store();
  await gets(t, both, ['sync_complete']);
  await other.node.hold(await other.device.addFile());
  await gets(t, other.both, ['sync_complete'], 'each account has its own minute');
  await store();
  await pass(site, 59, device, node);
  await store();
  await device.commit(...conflict());
  await gets(t, both, ['conflicts'], 'only this category is held back');
  await pass(site, 2, device, node);
  await store();
  await gets(t, both, ['sync_complete'], 'the next minute has one too');
});

t.test('device_offline: one notice each time a node is absent for the window', async (t) => {
  const { site, device, node, both } = await start(t);
  await leave(await device.another());
  await pass(site, 300, device, node);
  await gets(t, both, [], 'not for a node that is present, or for a device');
  await leave(node);
  await pass(site, 100, device);
  await leave(await node.connect());
  await pass(site, 119, device);
  await gets(t, both, [], 'two short absences do not add up');
  await pass(site, 1, device);
  await gets(t, both, ['device_offline']);
  await pass(site, 3600, device);
  await gets(t, both, [], 'it is not repeated');
  await leave(await node.connect());
  await pass(site, 120, device);
  await gets(t, both, ['device_offline'], 'it has come back, and gone again');
});

t.test('device_offline: a node with an open socket and no heartbeats is absent', async (t) => {
  const { site, device, node, both } = await start(t);
  for (const seconds of [50, 50, 50, 50, 39]) {
    await pass(site, seconds, device);
    await node.socket.errors();
  }
  await gets(t, both, [], 'it is present for one window, and then absent for another');
  await pass(site, 1, device);
  await gets(t, both, ['device_offline']);
});

t.test('device_offline: a revoked node is not missed', async (t) => {
  const { site, device, node, both } = await start(t);
  const absent = await (await device.pair()).connect();
  const connected = await (await device.pair()).connect();
  await leave(absent);
  await pass(site, 60, device, node, connected);
  for (const { id } of [absent, connected]) await device.ask(`DELETE /nodes/${id}`);
  await connected.socket.closed;
  await pass(site, 300, device, node);
  await gets(t, both, []);
  await leave(node);
  await pass(site, 120, device);
  await gets(t, both, ['device_offline']);
});

t.test("device_offline: absence counts from no earlier than the relay's start", async (t) => {
  const { site, both } = await subscribed(
    await startNodus(t, { ...SETTINGS, presence_window_seconds: 3 }),
  );
  await site.program.stop();
  await sleep(3000);
  const startMs = performance.now();
  await site.boot();
  await until(() => both[1].notices.length > 0);
  t.ok(performance.now() - startMs >= 3000);
  await gets(t, both, ['device_offline']);
  await site.crash();
  await sleep(3500);
  await gets(t, both, [], 'a restart does not repeat it');
});

t.test('each preference starts true, and an omitted one keeps its value', async (t) => {
  const account = await start(t);
  const { device, both } = account;
  const untouched = await service.browser().subscribe(device, {});
  for (const [changes, categories] of [
    [[{ conflicts: false }], ['sync_complete', 'device_offline']],
    [[{ sync_complete: false }, {}, undefined, null], ['device_offline']],
    [[{ conflicts: true, device_offline: false, unknown: true }], ['conflicts']],
  ]) {
    for (const prefs of changes) for (const one of both) await one.subscribe(device, prefs);
    await causeAll(account);
    await gets(t, both, categories);
    await gets(t, untouched, ALL);
  }
});

t.test('subscriptions, preferences and what was announced survive a crash', async (t) => {
  const { site, device, node, both } = await subscribed(await startNodus(t, SETTINGS));
  const choosy = await service.browser().subscribe(device, { conflicts: false });
  await device.commit(...conflict('a'));
  const shard = await node.hold(await device.addFile('b'));
  await gets(t, both, ['conflicts', 'sync_complete']);
  await gets(t, choosy, ['sync_complete']);
  await site.crash();
  await Promise.all([device.connect(), node.connect()]);
  await device.commit(['FILE_VERSION_ADDED', version('a', { version_hash: 'third' })]);
  await node.hold('b', shard);
  await gets(t, both, []);
  await device.commit(...conflict());
  await gets(t, both, ['conflicts']);
  await gets(t, choosy, []);
});

await import('./push-delivery.js');

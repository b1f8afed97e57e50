import t from 'tap';
import { until } from '../support/wait.js';
import { file, keyFor, randomShard, version } from './support/data.js';
import { downloadOf, fateOf, fileIds, recipientsOf, serveOnRequest } from './support/outcomes.js';
import { StorageNode, newAccount } from './support/peers.js';
import { startOnFakeClock } from './support/relay.js';
import { makeSnapshot, rebuild, sendSnapshot } from './support/snapshot.js';

const HOUR_MS = 3_600_000;

const revoke = (device, node) => device.ask(`DELETE /nodes/${node.id}`);
const offeredTo = async (node) => (await node.socket.all('pending_notify')).map(({ hash }) => hash);
const primariesOf = async (device) =>
  (await device.ask('GET /nodes')).filter((node) => node.is_primary).map(({ node_id }) => node_id);
const locationsOf = async (device, id) =>
  (await device.file(id)).locations.map(({ node_id, status }) => [node_id, status]);

/** An account with the file `a`, and two connected nodes, of which `node` is the primary. */
async function withTwoNodes(t, settings) {
  const { site, device, node } = await newAccount(await startOnFakeClock(t, settings));
  await device.addFile('a');
  return { site, device, node, second: await (await device.pair()).connect() };
}

t.test('a revoked node loses its sockets, and gets in by no route', async (t) => {
  const { device, node, second } = await withTwoNodes(t);
  const shard = await device.buffer('a', node);
  const [notice, olderSocket] = [await node.socket.next('pending_notify'), node.socket];
  const pair = { node_id: node.id, device_id: device.id };
  await node.connect();
  t.strictSame(await revoke(device, node), { status: 'REVOKED', node_id: node.id });
  t.strictSame([await fateOf(olderSocket), await fateOf(node.socket)], [4001, 4001]);
  t.has(await node.prove(), { status: 'fail', reason: 'node_inactive' });
  t.has(await node.fetch(notice), { status: 401 });
  t.has(await node.get(`/node/shards/${shard.hash}`), { status: 401 });
  t.has(await device.ask(`GET /nodes/verify?node_id=${node.id}`), { valid: false });
  t.has(await device.upload('a', node, randomShard()), { status: 404 });
  t.equal(await device.status('POST /pairing/sessions', pair), 404);
  t.has(await device.ask('GET /nodes'), [{ status: 'REVOKED' }, { status: 'ACTIVE' }]);
  t.strictSame(await primariesOf(device), [second.id]);
  t.equal((await second.prove()).nodes, undefined);
});

t.test("only a node of the caller's account can be revoked", async (t) => {
  const { site, device, node } = await withTwoNodes(t, { registration: 'open' });
  const stranger = (await newAccount(site)).device;
  t.equal(await stranger.status(`DELETE /nodes/${node.id}`), 404);
  t.equal(await device.status(`DELETE /nodes/${device.id}`), 404);
  t.has(await site.call(`DELETE /nodes/${node.id}`), { status: 401 });
  t.equal(await fateOf(node.socket), 'open');
});

t.test("a revoked node's key envelopes go, and no snapshot brings them back", async (t) => {
  const { device, node, second } = await withTwoNodes(t);
  const keys = [node, second].map(({ id }) => keyFor(id, 'node'));
  const key_envelope = keys.map((key) => ({ file_id: 'a', ...key }));
  await device.commit(
    ['FOLDER_CREATED', { folder_id: 'f' }],
    ...key_envelope.map((key) => ['KEY_ENVELOPE_ADDED', key]),
    ...keys.map((key) => ['FOLDER_KEY_ENVELOPE_ADDED', { folder_id: 'f', ...key }]),
  );
  const recipients = () =>
    Promise.all(['file_id=a', 'folder_id=f'].map((query) => recipientsOf(device, query)));
  await revoke(device, second);
  t.strictSame(await recipients(), [[node.id], [node.id]]);
  t.strictSame(await rebuild(node, { file_version: [version('a')], key_envelope }), []);
  t.strictSame(await recipients(), [[node.id], [node.id]]);
});

t.test("a revoked node's buffered shards go to the primary, even one in mid-fetch", async (t) => {
  const { site, device, node, second } = await withTwoNodes(t);
  const third = await (await device.pair()).connect();
  const shards = [await device.buffer('a', node), await device.buffer('a', node, undefined, 1)];
  await node.fetch(await node.socket.next('pending_notify'));
  await revoke(device, node);
  for (const { bytes } of shards)
    t.strictSame(await second.store(await second.socket.next('pending_notify')), bytes);
  t.strictSame(await offeredTo(third), []);
  t.strictSame(await locationsOf(device, 'a'), Array(2).fill([second.id, 'NODE_STORED']));
  await until(() => site.bufferFiles().length === 0);
});

t.test('with no node left, buffered shards wait for the next one that is paired', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  const shard = await device.buffer(await device.addFile('a'), node);
  await revoke(device, node);
  t.equal(await downloadOf(device, shard), 'whole');
  t.equal(await device.status('POST /rebuild'), 404);

  const successor = new StorageNode(site);
  const { code } = await device.ask('POST /pairing/codes');
  t.has(await successor.redeem(code), { body: { is_primary: true } });
  await successor.connect();
  await successor.store(await successor.socket.next('pending_notify'));
  t.strictSame(await locationsOf(device, 'a'), [[successor.id, 'NODE_STORED']]);
});

t.test('a shard that the primary has or awaits already is not sent to it twice', async (t) => {
  const { site, device, node, second } = await withTwoNodes(t);
  await device.buffer('a', second, await node.hold('a'));
  const awaited = await device.buffer('a', node, undefined, 1);
  await device.buffer('a', second, awaited, 1);
  await revoke(device, second);
  const notices = await node.socket.all('pending_notify');
  t.strictSame([...new Set(notices.map(({ hash }) => hash))], [awaited.hash]);
  await node.store(notices.at(-1));
  t.strictSame(await locationsOf(device, 'a'), Array(2).fill([node.id, 'NODE_STORED']));
  await until(() => site.bufferFiles().length === 0);
});

t.test('no purge waits for a revoked node', async (t) => {
  const { device, node, second } = await withTwoNodes(t);
  for (const id of ['begun', 'shared', 'alone']) {
    await second.hold(await device.addFile(id));
    if (id !== 'alone') await node.hold(id);
    await device.commit(['TOMBSTONE_CREATED', file(id)]);
  }
  const purge = (id) => device.ask(`DELETE /tombstones/file/${id}`);
  const trash = async () => (await device.ask('GET /tombstones')).map(({ entity_id }) => entity_id);
  await purge('begun');
  await node.socket.attempt('tombstone_ack', { ...file('begun'), status: 'purged' });

  await revoke(device, second);
  t.strictSame(await purge('alone'), { status: 'purged' });
  t.strictSame(await purge('shared'), { status: 'purging', nodes: [node.id] });
  await node.socket.attempt('tombstone_ack', { ...file('shared'), status: 'purged' });
  t.strictSame(await trash(), []);
});

t.test('what a revoked node stored is not listed, nor asked of it', async (t) => {
  const { device, node, second } = await withTwoNodes(t);
  const [shared, lost] = [
    await node.hold('a'),
    await node.hold('a', undefined, { shard_index: 1 }),
  ];
  await second.hold('a', shared);
  serveOnRequest(second, shared);
  const underWay = downloadOf(device, lost);
  await node.socket.next('shard_fetch_request');
  await revoke(device, node);
  t.equal(await underWay, 404);
  t.equal(await downloadOf(device, shared), 'whole');
  t.strictSame(await locationsOf(device, 'a'), [[second.id, 'NODE_STORED']]);
});

t.test("a revoked node's copy never makes a buffered one spare", async (t) => {
  const { site, device, node, second } = await withTwoNodes(t, { buffer_ttl_hours: 1 });
  const only = await device.buffer('a', node, await second.hold('a'));
  await device.buffer('a', node, await node.hold('a', undefined, { shard_index: 9 }), 1);
  await revoke(device, second);
  const slot = { file_id: 'a', shard_index: 0 };
  t.equal(await device.socket.attempt('shard_delete', slot), 'not_found');
  site.clock.skip(HOUR_MS);
  site.clock.advance(0);
  await until(async () => (await device.statuses('a')).includes('RELAY_CLEANUP'));
  t.strictSame(await device.statuses('a'), ['RELAY_BUFFERED', 'RELAY_CLEANUP', 'NODE_STORED']);
  t.equal(await downloadOf(device, only), 'whole');
});

t.test('a fresh code brings a node back as the youngest, with its locations', async (t) => {
  const { device, node, second } = await withTwoNodes(t);
  const [shard, third] = [await node.hold('a'), await device.pair()];
  await revoke(device, node);
  t.equal(
    await device.status('POST /nodes/register', { node_id: node.id, public_key: node.id }),
    409,
  );
  const { code } = await device.ask('POST /pairing/codes');
  t.has(await node.redeem(code, { public_key: second.id }), {
    body: { error: 'node_key_mismatch' },
  });
  t.has(await node.redeem(code), { status: 200, body: { is_primary: false } });
  serveOnRequest(await node.connect(), shard);
  t.strictSame(await locationsOf(device, 'a'), [[node.id, 'NODE_STORED']]);
  t.equal(await downloadOf(device, shard), 'whole');
  await revoke(device, second);
  t.strictSame(await primariesOf(device), [third.id]);
});

t.test('a snapshot fails if its node is revoked meanwhile, and blocks no other', async (t) => {
  const { device, node, second } = await withTwoNodes(t);
  await node.sync();
  const { begin, chunks, end } = makeSnapshot(node, { file_version: [version('forged')] });
  t.strictSame(await sendSnapshot(node, { begin, chunks }), []);
  // A node that reads nothing does not see the close frame, and can still send.
  node.socket.ws.pause();
  await revoke(device, node);
  node.socket.send('snapshot_end', end);
  node.socket.ws.resume();
  await node.socket.closed;
  t.strictSame(await fileIds(device), ['a']);
  t.strictSame(await rebuild(second, { file_version: [version('a'), version('b')] }), []);
  t.strictSame(await fileIds(device), ['a', 'b']);
});

t.test("a successor's snapshots keep the items that only its predecessor knew", async (t) => {
  const { device, node, second } = await withTwoNodes(t);
  await node.sync();
  await rebuild(node, {
    file_version: [version('a'), version('inherited'), version('trashed')],
    folder: [{ folder_id: 'f' }],
    key_envelope: [{ file_id: 'inherited', ...keyFor(device.id) }],
    tombstone: [{ ...file('trashed'), deleted_at: '2030-01-14T00:00:00Z' }],
  });
  const buffered = await device.buffer('inherited', second);
  await revoke(device, node);

  for (const encrypted_name of ['from its first', 'from its second']) {
    t.strictSame(await rebuild(second, { file_version: [version('a', { encrypted_name })] }), []);
    t.has(await device.file('a'), { encrypted_name });
    t.strictSame(await fileIds(device), ['a', 'inherited']);
    t.has(await device.ask('GET /folders'), [{ folder_id: 'f' }]);
    t.has(await device.ask('GET /tombstones'), [file('trashed')]);
    t.strictSame(await recipientsOf(device, 'file_id=inherited'), [device.id]);
    t.equal(await downloadOf(device, buffered), 'whole');
  }
});

t.test('the primary is offered a shard even if it stores other bytes in that slot', async (t) => {
  const { device, node, second } = await withTwoNodes(t);
  await second.hold('a');
  const waiting = await device.buffer('a', node);
  await revoke(device, node);
  t.has(await second.socket.next('pending_notify'), { hash: waiting.hash });
});

import t from 'tap';
import { file, keyFor } from './support/data.js';
import { fileIds, recipientsOf } from './support/outcomes.js';
import { newAccount } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';
import { rebuild } from './support/snapshot.js';

const MAX_CURSOR = 2 ** 52;

const created = (file_id, encrypted_name) => ['FILE_CREATED', { file_id, encrypted_name }];
const idsOf = (events) => events.map(({ event_id }) => event_id);
const sequencesOf = (events) => events.map(({ origin_sequence }) => origin_sequence);
const acked = async (node, events) => (await node.batch(events)).applied_event_ids;
const relayOf = (device) => `relay:${device.accountId}`;

/** Makes the relay log an event of its own. */
async function trashAndRestore(device) {
  await device.commit(['TOMBSTONE_CREATED', file('a')]);
  await device.ask('POST /tombstones/file/a/restore');
}

const restoresIn = (events) => events.filter(({ type }) => type === 'TOMBSTONE_REMOVED');

async function withTwoNodes(site) {
  const account = await newAccount(site);
  return { ...account, second: await (await account.device.pair()).connect() };
}

t.test('the relay numbers its events by the wall clock, and never steps back', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  const startMs = site.wallMs();
  await trashAndRestore(device);
  await trashAndRestore(device);
  site.clock.stepWall(5000);
  await trashAndRestore(device);
  site.clock.stepWall(-60_000);
  await trashAndRestore(device);
  t.strictSame(
    sequencesOf(restoresIn(await node.sync())),
    [0, 1, 5000, 5001].map((ms) => startMs + ms),
  );
});

t.test("the relay's numbers stay above a node's cursor, also across a crash", async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  node.cursors[relayOf(device)] = MAX_CURSOR;
  await node.sync();
  await site.crash();
  await trashAndRestore(await device.connect());
  await node.connect();
  t.strictSame(sequencesOf(restoresIn(node.pulled)), [MAX_CURSOR + 1]);
});

t.test("a cursor over 2^52 does not move the relay's numbers", async (t) => {
  const { site, device, node, second } = await withTwoNodes(await startOnFakeClock(t));
  second.cursors[relayOf(device)] = MAX_CURSOR + 1;
  await second.sync();
  await trashAndRestore(device);
  t.strictSame(sequencesOf(restoresIn(await node.sync())), [site.wallMs()]);
});

t.test("a snapshot's cursors may lie beyond the log, up to 2^52", async (t) => {
  const { device, node } = await newAccount(await startOnFakeClock(t));
  await trashAndRestore(device);
  node.cursors = { [device.id]: 40, [relayOf(device)]: MAX_CURSOR + 1 };
  t.strictSame(await rebuild(node, {}), ['invalid_cursor_map', 'not_found']);
  node.cursors[relayOf(device)] = MAX_CURSOR;
  t.strictSame(await rebuild(node, {}), []);
  t.has(await device.batch([]), { last_origin_sequence: 40 });

  device.sequence = 40;
  await trashAndRestore(device);
  t.strictSame(sequencesOf(await node.sync()), [41, MAX_CURSOR + 1]);
});

t.test('a node that counts from 1 again is heard, by the relay and by other nodes', async (t) => {
  const { device, node, second } = await withTwoNodes(await startOnFakeClock(t));
  await node.commit(created('a'), created('b'), created('c'));
  await second.sync();
  node.sequence = 0;
  const events = [
    ...(await node.commit(created('d'), created('e'))),
    ...(await node.commit(created('f'), created('g'))),
  ];
  t.strictSame(await fileIds(device), [...'abcdefg']);
  const heard = await second.sync();
  t.strictSame(idsOf(heard), idsOf(events));
  t.strictSame(sequencesOf(heard), [4, 5, 6, 7]);
});

t.test('a renumbered event goes above what another node has reported', async (t) => {
  const { node, second } = await withTwoNodes(await startOnFakeClock(t));
  await node.commit(created('a'));
  second.cursors[node.id] = 50;
  await second.sync();
  node.sequence = 0;
  const events = await node.commit(created('b'), created('c'));
  const heard = await second.sync();
  t.strictSame(idsOf(heard), idsOf(events));
  t.strictSame(sequencesOf(heard), [51, 52]);
});

t.test("a node's events may be out of order, and keep a number above the cursor", async (t) => {
  const { node, second } = await withTwoNodes(await startOnFakeClock(t));
  const events = [10, 10, 3, 20].map((origin_sequence, i) =>
    node.event(...created(`file ${i}`), { origin_sequence }),
  );
  t.strictSame(await acked(node, events), idsOf(events));
  t.strictSame(sequencesOf(await second.sync()), [10, 11, 12, 20]);
});

t.test('a resent event is acked and not applied again, and the cursor does not fall', async (t) => {
  const { device, node, second } = await withTwoNodes(await startOnFakeClock(t));
  const [resent] = await node.commit(created('a', 'first name'), created('b'), created('c'));
  await device.commit(created('a', 'second name'));
  await second.sync();
  t.strictSame(await acked(node, [resent]), [resent.event_id]);

  const fresh = node.event(...created('d'), { origin_sequence: 2 });
  t.strictSame(await acked(node, [resent, fresh]), idsOf([resent, fresh]));
  t.has(await device.file('a'), { encrypted_name: 'second name' });
  const heard = await second.sync();
  t.strictSame([idsOf(heard), sequencesOf(heard)], [[fresh.event_id], [4]]);
});

t.test('a skipped event is acked when it is resent, and is never applied', async (t) => {
  const { device, node } = await newAccount(await startOnFakeClock(t));
  await node.commit(created('a'), created('b'));
  node.sequence = 0;
  const early = node.event('KEY_ENVELOPE_ADDED', { file_id: 'late', ...keyFor(device.id) });
  const good = node.event(...created('late'));
  t.strictSame(await acked(node, [early, good]), [good.event_id]);
  t.strictSame(await acked(node, [early]), [early.event_id]);
  t.strictSame(await acked(node, [{ ...early, origin_sequence: 99 }]), [early.event_id]);
  t.strictSame(await recipientsOf(device, 'file_id=late'), []);
});

t.test('a device that counts from 1 again is refused, and told its cursor', async (t) => {
  const { device } = await newAccount(await startOnFakeClock(t));
  await device.commit(created('a'), created('b'));
  device.sequence = 0;
  t.has(await device.batch([device.event(...created('c'))]), {
    ok: false,
    reason: 'sequence_regression',
    last_origin_sequence: 2,
  });
});

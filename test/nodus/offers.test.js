import t from 'tap';
import { inParallel, until } from '../support/wait.js';
import { downloadOf, serveOnRequest } from './support/outcomes.js';
import { newAccount } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';

const [MINUTE_MS, HOUR_MS] = [60_000, 3_600_000];

/** An account with the file `a`, whose one shard has been offered to the node. */
async function withOffer(site) {
  const { device, node } = await newAccount(site);
  const shard = await device.buffer(await device.addFile('a'), node);
  return { site, device, node, shard, notice: await node.socket.next('pending_notify') };
}

async function fail(node, notice) {
  await node.fetch(notice);
  await node.ack(notice, 'failed');
}

/** Resolves to the notices that a `sync_hello` brings after `ms`. */
async function noticesAfter(node, ms) {
  node.site.clock.skip(ms);
  await node.sync();
  return node.socket.all('pending_notify');
}

t.test('a stored shard downloads until the node has verified its replacement', async (t) => {
  const { site, device, node, shard: stored, notice } = await withOffer(await startNodus(t));
  await node.store(notice);
  await device.buffer('a', node);
  const newest = await device.buffer('a', node);
  serveOnRequest(node, stored);
  const downloads = async () => [
    await downloadOf(device, stored),
    await downloadOf(device, newest),
  ];
  t.strictSame(await downloads(), ['whole', 'whole']);
  await fail(node, (await node.socket.all('pending_notify')).at(-1));
  t.strictSame(await downloads(), ['whole', 'whole'], 'after the node has refused the new one');

  await site.crash();
  const asked = serveOnRequest(await node.connect(), stored, newest);
  t.strictSame(await downloads(), ['whole', 'whole'], 'after a crash');
  await node.store(await node.socket.next('pending_notify'));
  t.strictSame(await downloads(), [404, 'whole']);
  t.strictSame(asked, [stored.hash, newest.hash]);
  t.has((await device.file('a')).locations, { length: 1, 0: { hash: newest.hash } });
});

t.test("the sweep does not take a stored shard for its replacement's copy", async (t) => {
  const { site, device, node, notice } = await withOffer(await startOnFakeClock(t));
  await node.store(notice);
  const replacement = await device.buffer('a', node);
  const slot = { file_id: 'a', shard_index: 0 };
  t.equal(await device.socket.attempt('shard_delete', slot), 'not_found');
  await device.buffer('a', node, await node.hold('a', undefined, { shard_index: 9 }), 1);
  site.clock.skip(72 * HOUR_MS);
  site.clock.advance(0);
  await until(async () => (await device.statuses('a')).includes('RELAY_CLEANUP'));
  t.equal(await downloadOf(device, replacement), 'whole');
});

t.test('a failed slot comes again at once, then after a minute, doubling to 6 hours', async (t) => {
  const { site, node, notice } = await withOffer(await startOnFakeClock(t));
  const warnings = () =>
    site
      .log()
      .split('\n')
      .filter((line) => line.includes('"level":40') && line.includes(node.id));
  await fail(node, notice);
  let notices = await noticesAfter(node, 0);
  t.equal(notices.length, 1);
  t.strictSame(warnings(), []);

  for (const minutes of [1, 2, 4, 8, 16, 32, 64, 128, 256, 360, 360]) {
    await fail(node, notices[0]);
    const early = await noticesAfter(node, minutes * MINUTE_MS - 1);
    notices = [...early, ...(await noticesAfter(node, 1))];
    t.strictSame([early.length, notices.length], [0, 1], `after ${minutes} minutes`);
  }
  t.match(warnings()[0], /"file(_id)?":"a"/);
});

t.test('a slot whose tokens expire unused is offered ever less often', async (t) => {
  const { node } = await withOffer(await startOnFakeClock(t));
  t.equal((await noticesAfter(node, 10 * MINUTE_MS - 1)).length, 0);
  t.equal((await noticesAfter(node, 1)).length, 1);
  const offeredAtHours = [];
  for (let hours = 0.5; hours <= 30; hours += 0.5)
    if ((await noticesAfter(node, HOUR_MS / 2)).length > 0) offeredAtHours.push(hours);
  const lastGapHours = offeredAtHours.at(-1) - offeredAtHours.at(-2);
  t.ok(lastGapHours >= 6 && lastGapHours <= 7, `offered at hours ${offeredAtHours}`);
});

t.test('a slot that must wait holds up neither a new upload to it nor a register', async (t) => {
  const { device, node, notice } = await withOffer(await startOnFakeClock(t));
  await fail(node, notice);
  await fail(node, (await noticesAfter(node, 0))[0]);
  t.strictSame(await noticesAfter(node, 0), []);
  node.socket.send('register', { public_key: node.id });
  await fail(node, await node.socket.next('pending_notify'));
  const { hash } = await device.buffer('a', node);
  t.has(await node.socket.all('pending_notify'), [{ hash }]);
});

t.test('64 slots that must wait do not keep a later one from its node', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  await device.addFile('a');
  await inParallel(4, 64, (index) => device.buffer('a', node, undefined, index));
  async function failAll() {
    const failed = [];
    for (let notices = await noticesAfter(node, 0); notices.length > 0;) {
      for (const notice of notices) await node.ack(notice, 'failed');
      failed.push(...notices.map(({ shard_index }) => shard_index));
      // This keeps the node within its rate of messages.
      site.clock.skip(30 * notices.length);
      notices = await node.socket.all('pending_notify');
    }
    return failed;
  }
  t.strictSame([(await failAll()).length, (await failAll()).length], [64, 64]);
  await device.buffer('a', node, undefined, 64);
  t.strictSame([await failAll(), await failAll()], [[64], [64]]);
});

t.test('an ack cannot delete a shard that was never fetched', async (t) => {
  const { device, node, shard, notice } = await withOffer(await startOnFakeClock(t));
  await node.ack(notice, 'verified');
  t.strictSame(await device.statuses('a'), ['RELAY_BUFFERED']);
  serveOnRequest(node);
  t.equal(await downloadOf(device, shard), 'whole');
});

t.test('an ack for fetched bytes cannot delete those that have replaced them', async (t) => {
  const { device, node, notice } = await withOffer(await startOnFakeClock(t));
  await node.fetch(notice);
  const replacement = await device.buffer('a', node);
  await node.ack(notice, 'verified');
  serveOnRequest(node);
  t.equal(await downloadOf(device, replacement), 'whole');
});

t.test('sync_hellos that wait together get a sync_status each, and one catch-up', async (t) => {
  const { device, node } = await newAccount(await startOnFakeClock(t));
  const [{ event_id }] = await device.commit(['FILE_CREATED', { file_id: 'a' }]);
  // The relay shares this thread, so it reads none of these until all are sent.
  for (let sent = 0; sent < 5; sent++)
    node.socket.send('sync_hello', { node_id: node.id, cursors: [] });
  t.equal((await node.socket.all('sync_status')).length, 5);
  t.has(await node.socket.all('event_batch'), { length: 1, 0: { events: [{ event_id }] } });
  t.has(await node.sync(), [{ event_id }], 'a later one gets a catch-up of its own');
});

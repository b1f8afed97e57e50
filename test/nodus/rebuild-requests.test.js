import { existsSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { version } from './support/data.js';
import { newAccount } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';
import { makeSnapshot, sendSnapshot } from './support/snapshot.js';

const TWO_CHUNKS = { file_version: [version('a')], folder: [{ folder_id: 'f' }] };

t.test('a rebuild is asked for once, even across a restart', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  t.equal(await device.status('POST /rebuild', { reason: 'boredom' }), 400);
  t.strictSame(await device.ask('POST /rebuild'), {
    account_id: device.accountId,
    node_id: node.id,
    status: 'delivered',
  });
  t.strictSame(await node.socket.next('rebuild_required'), { node_id: node.id, reason: 'admin' });
  await sendSnapshot(node, { ...makeSnapshot(node, TWO_CHUNKS), end: undefined });
  await site.crash();
  t.notOk(existsSync(join(site.dataDir, 'staging')));
  t.match(await device.ask('POST /rebuild', { reason: 'schema_mismatch' }), {
    status: 'queued',
    queued_at: /Z$/,
  });
  await site.crash();
  t.has(await (await node.connect()).socket.all('rebuild_required'), {
    length: 1,
    0: { reason: 'schema_mismatch' },
  });
  t.strictSame(await (await node.connect()).socket.all('rebuild_required'), []);
});

t.test(
  'a reconcile that differs asks the primary for a snapshot, at most once in 10 minutes',
  async (t) => {
    const { site, device, node } = await newAccount(await startOnFakeClock(t));
    async function asked({ id, socket }, content_hash) {
      socket.send('reconcile', { node_id: id, content_hash, checkpoint: 0 });
      return (await socket.all('rebuild_required')).map(({ reason }) => reason);
    }
    t.strictSame(await asked(await (await device.pair()).connect(), 'x'), []);
    t.strictSame(await asked(node, 'x'), ['restore']);
    t.strictSame(await asked(node, 'x'), []);
    const snapshot = makeSnapshot(node, TWO_CHUNKS);
    await sendSnapshot(node, snapshot);
    site.clock.skip(10 * 60_000);
    t.strictSame(await asked(node, snapshot.begin.content_hash), []);
    t.strictSame(await asked(node, 'x'), ['restore']);
  },
);

import Database from 'libsql';
import t from 'tap';
import { sweepBuffer } from '#dist/nodus/sweeps.js';
import { HOUR_MS } from '#dist/util/clock.js';
import { newAccount } from './support/peers.js';
import { startOnFakeClock } from './support/relay.js';

t.test('no look-up for one shard goes through all of the others', async (t) => {
  const { prepare } = Database.prototype;
  const prepared = t.capture(Database.prototype, 'prepare', prepare);
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  const [file_id, absent] = [await device.addFile(), await device.pair()];
  await device.buffer(file_id, absent, await node.hold(file_id));
  const waiting = await device.buffer(file_id, absent, undefined, 1);
  site.clock.skip(72 * HOUR_MS);
  await sweepBuffer(site.context, device.accountId);
  await device.download(waiting);
  await device.socket.attempt('shard_delete', { file_id, shard_index: 1 });
  await device.ask(`DELETE /nodes/${absent.id}`);
  await node.store(await node.socket.next('pending_notify'));

  const steps = prepared()
    .filter(({ args: [sql] }) => sql.startsWith('SELECT') && sql.includes('FROM locations'))
    .flatMap(({ args: [sql] }) => site.context.db.all(`EXPLAIN QUERY PLAN ${sql}`))
    .map(({ detail }) => detail);
  t.ok(steps.length > 15);
  t.strictSame(
    steps.filter((step) => /^SCAN locations|^SEARCH locations .*\(catalog=\?\)/.test(step)),
    [],
  );
});

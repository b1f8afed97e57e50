// Data folders that earlier releases wrote.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { inProject, scratch } from '../support/binary.js';
import { Device, StorageNode } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';

function copyOf(t, name) {
  const dataDir = join(scratch(t), 'data');
  cpSync(inProject(`test/nodus/${name}`), dataDir, { recursive: true });
  return { dataDir, ...JSON.parse(readFileSync(inProject(`test/nodus/${name}.json`))) };
}

t.test('data in format 1 opens whole', async (t) => {
  const { dataDir, fields, lists, shard } = copyOf(t, 'format-1');
  const device = new Device(await startNodus(t, {}, { dataDir }));
  await device.logIn('owner@example.org', fields);
  for (const [path, list] of Object.entries(lists))
    t.strictSame(await device.ask(`GET ${path}`), list, path);
  t.equal((await device.download(shard)).bytes.toString('hex'), shard.hex);
});

t.test('a backup in format 1 is restored', async (t) => {
  const { dataDir: backup, fields, lists } = copyOf(t, 'format-1');
  const site = await startNodus(t);
  await site.program.stop();
  t.has(await site.run('restore', backup), { code: 0 });
  const device = new Device(await site.boot());
  await device.logIn('owner@example.org', fields);
  t.strictSame(await device.ask('GET /files'), lists['/files']);
});

// They were made at the fake clock's first moment, and the password was typed with a combining accent.
t.test('the logins, passwords and codes of format 1 still work', async (t) => {
  const { dataDir, cookie, hiddenCookie, deviceId, code, nodes } = copyOf(t, 'format-1-logins');
  const site = await startOnFakeClock(t, { data_dir: dataDir });
  const device = Object.assign(new Device(site), { auth: { cookie } });

  t.match(await device.ask('GET /nodes'), [
    { node_id: nodes[0], is_primary: true },
    { node_id: nodes[1], is_primary: false },
  ]);
  for (const password of ['cafe\u0301 au lait', 'caf\u00e9 au lait'])
    t.has(await new Device(site).logIn('owner@example.org', { password }), { status: 200 });
  t.has(await new StorageNode(site).redeem(code), { status: 200 });

  t.equal(await device.status('GET /files', undefined, { cookie: hiddenCookie }), 401);
  t.match((await device.ask('GET /devices'))[1], { device_id: 'push-token', status: 'REVOKED' });
  const envelopes = await device.ask('GET /envelopes?file_id=rebuilt');
  t.strictSame(
    envelopes.map(({ recipient_id }) => recipient_id),
    [deviceId],
  );
});

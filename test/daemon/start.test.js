import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { scratch } from '../support/binary.js';
import { startOnFakeClock } from '../support/in-process.js';
import { fakeService, freePort } from '../support/wire.js';

const LISTENERS = ['bind_addr', 'presence_bind_addr', 'metrics_bind_addr'];

async function isFree(route) {
  const server = createServer().listen(Number(route.split(':')[1]), '127.0.0.1');
  const listened = await once(server, 'listening').catch(() => false);
  server.close();
  return Boolean(listened);
}

for (const busy of LISTENERS) {
  t.test(`a start that fails at ${busy} leaves no other listener open`, async (t) => {
    const settings = {};
    for (const key of LISTENERS) settings[key] = `127.0.0.1:${await freePort()}`;
    settings[busy] = await fakeService(t, () => {});
    await t.rejects(startOnFakeClock(t, settings), { key: busy });
    for (const key of LISTENERS) t.equal(await isFree(settings[key]), key !== busy, key);
  });
}

t.test('a start that fails at presence does not write its file', async (t) => {
  const dir = scratch(t);
  const settings = {
    identity_file: join(dir, 'id.bin'),
    presence_bind_addr: await fakeService(t, () => {}),
  };
  await t.rejects(startOnFakeClock(t, settings));
  t.strictSame(readdirSync(dir), ['id.bin']);
});

t.test('stopping the listener closes its connections', async (t) => {
  const { net, ns, id, server } = await startOnFakeClock(t);
  const holder = await net.reserve(ns, id);
  server.stop();
  t.equal(await holder.next(), undefined);
});

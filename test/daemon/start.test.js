import { once } from 'node:events';
import { createServer } from 'node:net';
import t from 'tap';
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

import t from 'tap';
import { startBinary } from '../support/binary.js';
import { echo, newWorld } from '../support/peers.js';
import { Dialler, freePort } from '../support/wire.js';

t.test('an accept that throws or rejects denies the caller, with a warning', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  for (const accept of [() => JSON.parse('{'), async () => JSON.parse('{')]) {
    const host = peer();
    const warnings = [];
    host.on('warning', ({ name }) => warnings.push(name));
    await host.listen((stream) => stream.destroy(), { accept });

    await t.rejects(peer().dial(host.id), { reason: 'denied' });
    t.strictSame(warnings, ['SyntaxError']);
  }
});

t.test('close gives up the direct port', async (t) => {
  const host = newWorld(t, (await startBinary(t)).route).peer();
  const port = await freePort();
  await host.listen(echo, { direct: true, port });
  await host.close();
  await t.rejects(new Dialler(t, port).open(), { code: 'ECONNREFUSED' });
});

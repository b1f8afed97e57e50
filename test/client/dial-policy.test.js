import t from 'tap';
import { mayDial, relayFilter } from '#dist/client/dial-policy.js';
import { tcp } from '#dist/net/transport/tcp.js';
import { FakeClock } from '../support/fake-clock.js';
import { fakeService } from '../support/wire.js';

t.test(
  'another peer may name a private relay only to one that has such a relay itself',
  async (t) => {
    const onPublic = await relayFilter(new FakeClock(), ['5.6.7.8:1']);
    const onLoopback = await relayFilter(new FakeClock(), ['localhost:1']);
    t.ok(onPublic('1.2.3.4'));
    t.ok(onLoopback('127.0.0.2'));
    for (const ip of ['127.0.0.1', '192.168.1.1', '::ffff:10.0.0.1']) t.notOk(onPublic(ip), ip);

    const route = (await fakeService(t, (wire) => wire.close())).replace('127.0.0.1', 'LOCALHOST');
    await t.rejects(
      tcp.dial(route, { timeoutMs: 5000, allows: onPublic }),
      /not on a public network/,
    );
    (await tcp.dial(route, { timeoutMs: 5000, allows: onLoopback })).stream.destroy();
  },
);

t.test('each use allows its own kinds of address', async (t) => {
  const usesOf = (route, inUse) =>
    ['direct', 'relay', 'punch'].filter((use) => mayDial(route, use, [inUse])).join();
  const [all, outside] = ['direct,relay,punch', '5.6.7.8:1'];
  t.equal(usesOf('1.2.3.4:1', outside), all);
  t.equal(usesOf('192.168.1.1:1', outside), 'direct');
  t.equal(usesOf('192.168.1.1:1', '10.0.0.1:1'), all);
  t.equal(usesOf('127.0.0.1:1', '127.0.0.2:1'), all);
  for (const route of [
    '127.0.0.1:1',
    '[::1]:1',
    '169.254.1.1:1',
    '0.0.0.0:1',
    '224.0.0.1:1',
    'a.example:1',
    'junk',
  ])
    t.equal(usesOf(route, outside), '', route);
});

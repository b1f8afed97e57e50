import t from 'tap';
import { DialPolicy, mayDial } from '#dist/client/dial-policy.js';
import { sockets } from '#dist/net/transport/sockets.js';
import { FakeClock } from '../support/fake-clock.js';
import { fakeService } from '../support/wire.js';

const [PUBLIC, PRIVATE, LOOPBACK] = ['5.6.7.8', '10.0.0.1', '127.0.0.2'];

t.test('an address is allowed by its kind, its use, and the relay in use', async (t) => {
  const usesOf = (ip, relayIp) =>
    ['direct', 'relay', 'punch'].filter((use) => mayDial(ip, { use, relayIp })).join();
  const all = 'direct,relay,punch';
  for (const [ips, expected] of [
    [
      ['1.2.3.4', '2606:4700::1', '192.0.2.1', '203.0.113.1', '2001:db8::1', '64:ff9b::102:304'],
      [all, all, all, all],
    ],
    [
      ['192.168.1.1', '172.16.0.1', '100.64.0.1', 'fd00::1', '::ffff:10.0.0.1', '64:ff9b::a00:1'],
      ['direct', all, all, 'direct'],
    ],
    [
      ['127.0.0.1', '::1', '::ffff:127.0.0.1'],
      ['', '', all, ''],
    ],
    [
      [
        '169.254.1.1',
        'fe80::1',
        '0.0.0.0',
        '::',
        '224.0.0.1',
        'ff02::1',
        '255.255.255.255',
        'junk',
      ],
      ['', '', '', ''],
    ],
  ]) {
    for (const ip of ips)
      t.strictSame(
        [PUBLIC, PRIVATE, LOOPBACK, undefined].map((relayIp) => usesOf(ip, relayIp)),
        expected,
        ip,
      );
  }
});

t.test('a name is judged by what it resolves to, unless the application gave it', async (t) => {
  const policy = new DialPolicy(new FakeClock());
  const route = (await fakeService(t, (wire) => wire.close())).replace('127.0.0.1', 'LOCALHOST');
  const dial = async (relayIp) => {
    const allows = policy.filterFor(route, { party: 'host', use: 'relay', relayIp });
    (await sockets.dial(route, { timeoutMs: 5000, allows })).stream.destroy();
  };
  await t.rejects(dial(PUBLIC), /may not name/);
  await t.resolves(dial(LOOPBACK));
  policy.trust(route);
  await t.resolves(dial(PUBLIC));
});

t.test(
  'one party causes 24 failed attempts a minute at most, and an address that has worked is exempt',
  async (t) => {
    const clock = new FakeClock();
    const policy = new DialPolicy(clock);
    function attempts(party, use, routeOf = (n) => `1.2.3.4:${n + 1}`) {
      for (let n = 0; n < 100; n++) {
        try {
          policy.filterFor(routeOf(n), { party, use, relayIp: PUBLIC })('1.2.3.4');
        } catch {
          return n;
        }
      }
      return Infinity;
    }
    t.strictSame(
      [attempts('a', 'direct'), attempts('a', 'punch'), attempts('a', 'relay')],
      [14, 10, 0],
    );
    t.equal(attempts('b', 'relay'), 24);
    policy.worked({ host: '1.2.3.4', port: 999 });
    t.equal(
      attempts('b', 'relay', () => '1.2.3.4:999'),
      Infinity,
    );
    clock.advance(59_999);
    t.equal(attempts('b', 'relay'), 0);
    clock.advance(1);
    t.equal(attempts('b', 'relay'), 24);
  },
);

t.test('a name that has worked is not exempt once it resolves elsewhere', async (t) => {
  const policy = new DialPolicy(new FakeClock());
  const filter = () =>
    policy.filterFor('a.example:80', { party: 'a', use: 'relay', relayIp: PUBLIC });
  policy.worked({ host: '1.2.3.4', port: 80 });
  for (let n = 0; n < 24; n++) filter()(`1.2.4.${n}`);
  t.throws(() => filter()('1.2.5.1'), /too many failed attempts/);
  t.ok(filter()('1.2.3.4'));
});

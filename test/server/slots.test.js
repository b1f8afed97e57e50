import t from 'tap';
import { startOnFakeClock } from '../support/in-process.js';
import { behindHeader } from '../support/proxy.js';
import { newId, newSigner, signedPeer } from '../support/records.js';
import { inParallel, until } from '../support/wait.js';

const HOG = '127.0.0.66';
const HOST = '127.0.0.2';

t.test(
  "a caller pays for the host's leg, and a call that it cannot pay for is refused",
  async (t) => {
    const { net, ns, id, server } = await startOnFakeClock(t, { max_connections_per_ip: 3 });
    const first = await net.reserve(ns, id, HOST);
    const caller = await net.dial(ns, id, HOG);
    await first.next();
    const holders = [];
    for (const peer of [id, newId(), newId()]) holders.push(await net.reserve(ns, peer, HOST));
    t.ok(
      holders.every(({ grant }) => grant.accepted),
      'being called used up nothing',
    );
    t.match(await (await net.dial(ns, id, HOG)).next(), { detail: 'connection-limit' });
    t.equal(holders[0].buffered, 0, 'the reservation was not spent');

    for (const wire of [first, caller]) wire.close();
    net.hangUp();
    await until(() => server.connections === 0);
    t.equal(server.sizes.addresses, 0);
  },
);

t.test('a full table displaces a reservation before a circuit, and counts it', async (t) => {
  const { net, ns, activity } = await startOnFakeClock(t, { max_connections: 67 });
  const circuits = [];
  for (let i = 0; i < 33; i++) circuits.push(await net.circuit({ from: HOG }));
  const holder = await net.reserve(ns, newId(), HOG);
  t.equal(await net.discover(ns, HOG), undefined);
  t.match((await net.reserve(ns, newId(), HOST)).grant, { accepted: true });
  t.equal(await holder.next(), undefined);
  t.match((await net.reserve(ns, newId(), HOST)).grant, { accepted: true });
  t.equal((await circuits[0].host.rest()).length, 0);
  t.ok(await circuits[1].caller.reaches(circuits[1].host, 'still open'));
  t.equal(activity.displacements.connections, 2);
});

t.test('behind a balancer, a full table goes by the addresses in the headers', async (t) => {
  const settings = { max_connections: 70, proxy_protocol_from: ['127.0.0.1'] };
  const { net, ns, server } = await startOnFakeClock(t, settings);
  async function reserve(ip) {
    const wire = await behindHeader(net, `PROXY TCP6 ${ip} ::1 1 1\r\n`);
    return (await wire.send('reserve', { namespace: ns, peer: newId() }).next())?.accepted;
  }
  for (let i = 0; i < 70; i++) await reserve(`2001:db8:1:${i}::1`);
  t.equal(await reserve('2001:db8:1:999::1'), undefined);
  const silent = [];
  for (let i = 0; i < 40; i++) silent.push(await net.openBare());
  await silent[7].rest();
  t.ok(await until(() => server.connections <= 70 + 32), 'sockets without a header are bounded');
  t.equal(await reserve('2001:db8:2::1'), true);
});

t.test(
  'sixty players behind one address notice nothing, under the defaults and a budget',
  async (t) => {
    const { net, ns, clock, activity } = await startOnFakeClock(t, { relay_monthly_bytes: 400e9 });
    const players = Array.from({ length: 60 }, () => newSigner());
    const holders = [];
    await inParallel(8, 60, async (i) => {
      holders[i] = await net.reserve(ns, players[i].id, HOST);
      await net.register(signedPeer(players[i], ns, { issuedAtMs: clock.wallMs() }), HOST);
    });
    let echoed = 0;
    await inParallel(8, 60, async (i) => {
      for (let page = 0; page < 4; page++) await net.discover(ns, HOST);
      const caller = await net.dial(ns, players[i].id, HOST);
      await holders[i].next();
      await net.reserve(ns, players[i].id, HOST);
      if (await caller.reaches(holders[i], 'hello')) echoed++;
    });
    t.equal(echoed, 60);
    t.strictSame(
      Object.values({ ...activity.refusals, ...activity.displacements }).filter(Boolean),
      [],
    );
  },
);

// Several services under one invite, and where join listens for them.
import { randomBytes } from 'node:crypto';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { TYPE } from '#dist/tunnel/frames.js';
import { parseChoices, planPlaces } from '#dist/tunnel/listen-plan.js';
import { OfferReader } from '#dist/tunnel/offer.js';
import { formatService, parseServices } from '#dist/tunnel/services.js';
import { runBinary, scratch, startBinary } from '../support/binary.js';
import { echo } from '../support/peers.js';
import { startJoin, startService, startShare, startUdp } from '../support/tunnel.js';
import { sleep, until } from '../support/wait.js';
import { Dialler, freePort } from '../support/wire.js';

const { route } = await startBinary(t);
const saying = (words, host) => startService(t, (socket) => socket.end(words), host);
const heardAt = (port, host = '127.0.0.1') => text(connect(port, host));

t.test('services and ranges are read, and each is known by its port and protocol', async (t) => {
  t.strictSame(parseServices(['53', ' 53-54/UDP', '[0::1]:80/tcp,NAS.lan:81']).map(formatService), [
    'localhost:53',
    'localhost:53/udp',
    'localhost:54/udp',
    '[::1]:80',
    'nas.lan:81',
  ]);
  for (const bad of ['0', '65536', '9-8', '80/sctp', 'udp://a:1', 'udp:53', '::1:80'])
    t.throws(() => parseServices([bad]), /is not a port/, bad);
});

t.test('--listen moves the first port or a named one, and --only picks', async (t) => {
  const offered = parseServices(['1', '2', '2/udp']).map(({ port }) => port);
  const plan = (listen, only = []) =>
    planPlaces(offered, parseChoices(listen, only)).map(({ host, port }) => `${host} ${port}`);
  t.strictSame(plan(['0.0.0.0:9', '2/udp=8']), ['0.0.0.0 9', '0.0.0.0 2', '0.0.0.0 8']);
  t.strictSame(plan(['9', '2/udp=[::1]:8'], ['2', '2/udp']), ['localhost 9', '::1 8']);
  t.strictSame(plan(['1-2=8']), ['localhost 8', 'localhost 9', 'localhost 2']);
  t.throws(() => plan(['3=4']), /does not share 3, but 1, 2, 2\/udp/);
  t.throws(() => plan(['3', '4']), /only one --listen/);
});

t.test("a host's list is bounded, and one without a list is its first port", async (t) => {
  const reader = new OfferReader();
  for (const value of [0, 0x10000, 0x20001, ...Array(500).keys()])
    reader.read(TYPE.service, 0, value);
  t.strictSame(reader.read(TYPE.firstPort, 0, 1).ports, [...Array(65).keys()].slice(1));
  t.match(new OfferReader().read(TYPE.firstPort, 0, 22), { ports: [22], listsServices: false });
});

t.test('each UDP sender has a socket of its own, which hears only the service', async (t) => {
  const [service, first, second, stranger] = [
    await startUdp(t),
    await startUdp(t),
    await startUdp(t, '::1'),
    await startUdp(t),
  ];
  const { invite } = await startShare(t, `${service.port}/udp`, [route]);
  const { port } = await startJoin(t, invite);
  const seenAt = [];
  for (const [sender, size] of [
    [first, 65_507],
    [second, 0],
  ]) {
    const datagram = randomBytes(size);
    sender.send(datagram, port, sender.address().address);
    const { bytes, from } = await service.next();
    seenAt.push(from.port);
    await new Promise((resolve) => stranger.send('junk', from.port, from.address, resolve));
    service.send(bytes, from.port, from.address);
    t.ok((await sender.next()).bytes.equals(datagram));
  }
  t.not(seenAt[0], seenAt[1]);
});

t.test('a service is found on ::1, and join answers on both loopback addresses', async (t) => {
  const { port } = await startJoin(
    t,
    (await startShare(t, await saying('six', '::1'), [route])).invite,
  );
  t.strictSame([await heardAt(port), await heardAt(port, '::1')], ['six', 'six']);
});

t.test(
  'join does not listen where its own share dials, even while the service is down',
  async (t) => {
    const [tcp, udp] = [await freePort(), await freePort()];
    const { invite } = await startShare(t, [tcp, `${udp}/udp`], [route]);
    for (const flags of [[], ['--listen', `0.0.0.0:${tcp}`], ['--listen', '0']])
      t.match(await runBinary(t, ['join', invite, ...flags]), {
        code: 1,
        stdout: /^$/,
        stderr: /loop.+--listen/,
      });
  },
);

t.test('after a restart with other services, no connection reaches the wrong one', async (t) => {
  const [game, shell, key] = [await saying('game'), await saying('shell'), `${scratch(t)}/key`];
  let host = await startShare(t, game, [route], ['--key', key]);
  const guest = await startJoin(t, host.invite);
  async function restartWith(services, notice) {
    await host.stop();
    host = await startShare(t, services, [route], ['--key', key, '--extend']);
    await until(() => guest.stderr.includes(notice));
  }
  await restartWith([shell, game], `now also shares ${shell}`);
  t.equal(await heardAt(guest.port), 'game');
  await restartWith([shell], `no longer shares ${game}`);
  await t.rejects(heardAt(guest.port), { code: 'ECONNRESET' });
  await restartWith([game, guest.port], `dials port ${guest.port}, where`);
  await t.rejects(heardAt(guest.port), { code: 'ECONNRESET' });
});

t.test(
  'an idle tunnel does not delay a restart of its relay, and a busy one keeps its circuit',
  async (t) => {
    const relay = await startBinary(t, {
      bind_addr: `127.0.0.1:${await freePort()}`,
      drain_grace_seconds: 600,
    });
    const { invite } = await startShare(
      t,
      await startService(t, echo),
      [relay.route],
      ['--no-direct'],
    );
    const [idle, busy] = [await startJoin(t, invite), await startJoin(t, invite)];
    const wire = await new Dialler(t, busy.port).open();
    await wire.reaches(wire, 'before');
    relay.child.kill('SIGTERM');
    await sleep(1000);
    t.ok(await wire.reaches(wire, 'during'));
    wire.socket.end();
    t.equal(await relay.exited, 0);
    await startBinary(t, { bind_addr: relay.route });
    const next = await new Dialler(t, idle.port).open();
    t.ok(await next.reaches(next, 'after'));
  },
);

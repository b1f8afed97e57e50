// A host's direct port: what it costs the relay, what it asks of a path, and how it bears a flood.
import { Socket } from 'node:net';
import { PassThrough } from 'node:stream';
import { Identity } from 'nodera-rendezvous';
import t from 'tap';
import { DialPolicy } from '#dist/client/dial-policy.js';
import { Ways } from '#dist/client/relay/ways.js';
import { handshake, readFrame } from '#dist/client/handshake.js';
import { DirectPort } from '#dist/client/paths/direct-port.js';
import { PendingHandshakes } from '#dist/client/pending-handshakes.js';
import { Encryption, isOpening, openingOf } from '#dist/client/stream/encryption.js';
import { sockets } from '#dist/net/transport/sockets.js';
import { startBinary } from '../../support/binary.js';
import { FakeClock } from '../../support/fake-clock.js';
import { echo, exchange, newWorld } from '../../support/peers.js';
import { newPipe } from '../../support/pipe.js';
import { newNamespace } from '../../support/records.js';
import { inMemory } from '../../support/streams.js';
import { until } from '../../support/wait.js';
import { Dialler } from '../../support/wire.js';

const LOOPBACK = { localAddress: '127.0.0.1' };

t.test('a host makes one observation for all the punches of 30 s', async (t) => {
  const { route } = await startBinary(t);
  const [clock, dialled, sent] = [new FakeClock(Date.now()), [], []];
  const dial = async (to, options) =>
    to === route ? dialled.push(to) && sockets.dial(to, options) : {};
  const policy = new DialPolicy(clock);
  policy.trust(route);
  const context = {
    clock,
    policy,
    ways: new Ways(clock),
    transport: { dial },
    timeoutMs: 5000,
    namespace: newNamespace(),
  };
  const port = new DirectPort({ ...context, warn: t.threw }, 1, () => {});
  t.teardown(() => port.close());
  function ask(id) {
    const session = {
      stream: { remote: { id } },
      path: { info: { route } },
      send: (each) => sent.push(each),
    };
    void port.answer(session, { addresses: [], mapped: ['192.0.2.1:1'] });
  }

  for (let n = 0; n < 20; n++) ask(`${n}`);
  await until(() => sent.length === 20);
  t.equal(dialled.length, 1);

  clock.skip(30_000);
  ask('later');
  await until(() => sent.length === 21);
  t.equal(dialled.length, 2);
});

t.test('a direct path that drops full-size packets, either way, fails its handshake', async (t) => {
  const dropLarge = (chunk) => (chunk?.length > 1400 ? [] : [chunk]);
  async function shake(direct, tampers) {
    const rig = inMemory();
    const [near, far] = newPipe({ tampers });
    readFrame(far)
      .then(() => rig.host.accept(far, { direct, route: '' }))
      .catch(() => {});
    near.write(openingOf('call', direct));
    const secure = async () =>
      new Encryption(Identity.generate()).asCaller(near, await readFrame(near));
    return rig.run(handshake(rig.clock, near, secure), 100).then(
      () => true,
      () => false,
    );
  }

  t.equal(await shake(true, []), true);
  t.equal(await shake(true, [dropLarge]), false, 'towards the host');
  t.equal(await shake(true, [undefined, dropLarge]), false, 'towards the caller');
  t.equal(await shake(false, [dropLarge, dropLarge]), true, 'a circuit is not padded');
});

t.test('a caller pads its opening on a direct path', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const host = peer(LOOPBACK);
  await host.listen(echo, { direct: true });
  const writes = t.capture(Socket.prototype, 'write', PassThrough.prototype.write);
  const { stream } = await peer(LOOPBACK).connect(host.id);
  await until(() => stream.direct);
  await exchange(stream, '');

  const chunks = writes().map(({ args }) => Buffer.from(args[0]));
  t.ok(chunks.some((chunk) => chunk.length > 3000 && isOpening(chunk.subarray(4), 'call')));
});

t.test('the source with the most unfinished handshakes loses its oldest', async (t) => {
  const pending = Object.assign(new PendingHandshakes(), { capacity: 3 });
  const sockets = ['guest', 'flood', 'flood', 'flood', 'flood'].map((source) => {
    const socket = new PassThrough();
    pending.add(socket, source);
    return socket;
  });
  t.strictSame(
    sockets.map(({ destroyed }) => destroyed),
    [false, true, true, false, false],
  );
});

t.test('a flood from one address drops neither a relayed handshake nor a direct one', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const host = peer(LOOPBACK);
  const decisions = [];
  await host.listen(echo, {
    direct: true,
    accept: () => new Promise((resolve) => decisions.push(resolve)),
  });
  const relayed = exchange(peer().dial(host.id), 'relayed');
  await until(() => decisions.length === 1);
  const dialler = new Dialler(t, host.port);
  const direct = await dialler.open('127.0.0.2');

  const flood = [];
  for (let n = 0; n < 300; n++) flood.push(await dialler.open('127.0.0.3'));
  await until(() => flood[40].ended, 5000);

  decisions[0](true);
  t.equal(await relayed, 'relayed');
  t.equal(decisions.length, 1);
  t.ok(isOpening(await direct.write(openingOf('call', true)).frame(), 'answer'));
});

t.test('a flood of the direct port from many addresses drops no relayed handshake', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const [host, decisions, flood] = [peer(LOOPBACK), [], []];
  const accept = () => new Promise((resolve) => decisions.push(resolve));
  await host.listen(echo, { direct: true, accept });
  const relayed = exchange(peer().dial(host.id), 'relayed');
  await until(() => decisions.length === 1);

  const dialler = new Dialler(t, host.port);
  for (let n = 0; n < 300; n++)
    flood.push(await dialler.open(`127.1.${n % 200}.${1 + Math.floor(n / 200)}`));
  await until(() => flood[40].ended, 5000);

  decisions[0](true);
  t.equal(await relayed, 'relayed');
});

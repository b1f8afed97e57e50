import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Identity } from 'nodera-rendezvous';
import t from 'tap';
import { Channel } from '#dist/client/java/channel.js';
import { MessageCipher } from '#dist/client/java/cipher.js';
import { CircuitHandshake } from '#dist/client/java/circuit-handshake.js';
import { execute, inProject, launch, scratch, startBinary } from '../../support/binary.js';
import { FakeClock } from '../../support/fake-clock.js';
import { needs } from '../../support/needs.js';
import { echo, exchange, newWorld } from '../../support/peers.js';
import { connOf, newPipe } from '../../support/pipe.js';
import { until } from '../../support/wait.js';

function channelPair(tamper) {
  const key = randomBytes(32);
  return newPipe({ tampers: [tamper] }).map((end) =>
    new Channel(new FakeClock(), connOf(end), { cipher: new MessageCipher(key) }).on(
      'error',
      () => {},
    ),
  );
}

async function ask(channel, message) {
  channel.write(message);
  return (await once(channel, 'data'))[0];
}

t.test('a changed, repeated, reflected or cut message fails the channel', async (t) => {
  for (const [name, tamper, victim] of [
    ['changed', (chunk) => [chunk?.fill(0, 20, 24) ?? null], 1],
    ['repeated', (chunk) => [chunk, chunk], 1],
    ['reflected', (chunk, wire) => wire.toSender(chunk) && [], 0],
    ['cut', (chunk) => [chunk?.subarray(0, -1), null], 1],
    ['too long', () => [Buffer.from('text')], 1],
  ]) {
    const ends = channelPair(tamper);
    ends[0].write('a message');
    t.match(await once(ends[victim].resume(), 'error'), [{ reason: 'tampered' }], name);
  }
});

t.test('what Java cannot take is not sent', async (t) => {
  for (const message of [Buffer.alloc(0), Buffer.alloc((16 << 20) - 27), 7]) {
    const [near] = channelPair();
    near.write(message);
    t.match(await once(near, 'error'), [{ message: /^a message is/ }]);
  }
});

t.test('a hello that is reflected, or signed by another key, is refused', async (t) => {
  const [own, other] = [1, 2].map(() => new CircuitHandshake(Identity.generate()));
  const forged = Buffer.concat([other.hello.subarray(4, -64), own.hello.subarray(-64)]);
  for (const hello of [own.hello.subarray(4), forged])
    t.throws(() => own.agree(hello), { reason: 'wrong-key' });
});

t.test('one listener takes streams and channels, and a channel checks the key', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const [host, guest, other] = [peer(), peer(), peer()];
  await host.listen(echo, { onChannel: echo, direct: true });
  const candidates = [{ kind: 'host', address: `127.0.0.1:${host.port}`, priority: 100 }];
  await Promise.all([
    host.register({ candidates }),
    other.register({ candidates }),
    guest.register(),
  ]);
  t.equal(await exchange(guest.dial(host.id), 'stream'), 'stream');
  for (const direct of [false, true]) {
    const channel = await guest.openChannel(host.id, { direct });
    t.strictSame([`${await ask(channel, 'message')}`, channel.encrypted], ['message', !direct]);
    await once(channel.end(), 'close');
  }
  await t.rejects(guest.openChannel(other.id, { direct: true }), { reason: 'wrong-key' });
  await t.rejects(host.openChannel(guest.id, { direct: true }), { reason: 'no-address' });
});

t.test('a Java peer, in both roles, relayed and direct', needs('javac'), async (t) => {
  const [daemon, classes] = [await startBinary(t), scratch(t)];
  const sources = ['JavaPeer', 'ChannelPeer'].map((name) => inProject(`test/java/${name}.java`));
  t.has(await execute('javac', ['-d', classes, ...sources]), { code: 0 });
  const java = launch(t, ['java', '-cp', classes, 'ChannelPeer', daemon.host, `${daemon.port}`]);
  const [, networkId, genesis, id] = await until(
    () => /^ready (\w+) (\w+) (\w+)\n/.exec(java.stdout),
    60_000,
  );
  const peer = newWorld(t, daemon.route).peer({
    networkId,
    genesisHash: Buffer.from(genesis, 'hex'),
  });
  const callers = [];
  await peer.listen(echo, {
    direct: true,
    onChannel: (channel, source) => callers.push(source) && echo(channel),
  });
  await t.rejects(
    peer.openChannel(id),
    { reason: 'closed' },
    'Java hangs up on a caller with no record',
  );
  await peer.register({
    candidates: [{ kind: 'host', address: `127.0.0.1:${peer.port}`, priority: 100 }],
  });
  await t.rejects(
    peer.dial(id),
    { name: 'ProtocolError' },
    'a stream is turned away, and Java carries on',
  );

  for (const direct of [false, true]) {
    const channel = await peer.openChannel(id, { direct });
    for (const message of [Buffer.of(1), randomBytes(1 << 20)])
      t.ok(message.equals(await ask(channel, message)));
    await once(channel.end(), 'close');
  }
  java.child.stdin.end(`${peer.id}\n`);
  await until(() => java.stdout.includes('direct echoed') || java.child.exitCode !== null);
  t.match(java.stdout, 'relayed echoed\ndirect echoed\n', java.stderr);
  t.strictSame(callers, [id, id]);
});

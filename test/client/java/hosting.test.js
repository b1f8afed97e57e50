// Which channels a host lets in, and how they end.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Identity } from 'nodera-rendezvous';
import t from 'tap';
import { Records } from '#dist/client/relay/records.js';
import { startBinary } from '../../support/binary.js';
import { FakeClock } from '../../support/fake-clock.js';
import { echo, exchange, newWorld } from '../../support/peers.js';
import { newId } from '../../support/records.js';
import { readToEnd } from '../../support/streams.js';
import { until } from '../../support/wait.js';

async function startHost(t, options, settings) {
  const { peer } = newWorld(t, (await startBinary(t, settings)).route);
  const [host, channels] = [peer({ localAddress: '127.0.0.1' }), []];
  await host.listen(echo, { direct: true, onChannel: (each) => channels.push(each), ...options });
  const candidates = [{ kind: 'host', address: `127.0.0.1:${host.port}`, priority: 100 }];
  await host.register({ candidates });
  return { peer, host, next: () => until(() => channels.shift()), channels };
}

t.test('accept is told whether a call is a channel, whose token is empty', async (t) => {
  const calls = [];
  const accept = (source, token, call) => calls.push([source, `${token}`, call]) > 0;
  const { peer, host, next } = await startHost(t, { accept });
  const guest = peer();

  await exchange(guest.dial(host.id, { token: Buffer.from('secret') }), '');
  for (const direct of [false, true]) {
    const channel = await guest.openChannel(host.id, { direct });
    (await next()).resume();
    await once(channel.resume().end(), 'close');
  }
  const ofChannel = [guest.id, '', { channel: true }];
  t.strictSame(calls, [[guest.id, 'secret', { channel: false }], ofChannel, ofChannel]);
});

t.test('a channel that accept denies never reaches the application', async (t) => {
  let calls = 0;
  const { peer, host, channels, next } = await startHost(t, { accept: () => ++calls > 2 });

  await peer()
    .openChannel(host.id, { direct: true })
    .then(readToEnd, () => {});
  t.equal(calls, 1);
  t.equal(channels.length, 0);

  await t.rejects(peer().openChannel(host.id), { reason: 'closed' });
  const channel = await peer().openChannel(host.id);
  (await next()).resume();
  await once(channel.resume().end(), 'close');
  t.strictSame([calls, channels.length], [3, 0]);
});

t.test('a direct channel that is reset fails, also right behind data', async (t) => {
  const { peer, host, next } = await startHost(t);
  const guest = peer();
  for (const message of [undefined, 'last words']) {
    for (const resetter of [0, 1]) {
      const ends = [await guest.openChannel(host.id, { direct: true }), await next()];
      const outcome = readToEnd(ends[1 - resetter]);
      if (message) ends[resetter].write(message);
      ends[resetter].destroy();
      t.ok((await outcome).error, `end ${resetter} resets after ${message ?? 'nothing'}`);
    }
  }
});

t.test("a host's channel fails at the relay's byte limit", async (t) => {
  const { peer, host, next } = await startHost(t, {}, { reservation_max_bytes: 20_000 });
  const channel = (await peer().openChannel(host.id)).on('error', () => {}).resume();
  const hosted = await next();
  // One message at a time leaves none half delivered, which would be an error in itself.
  const send = () => channel.writable && channel.write(Buffer.alloc(1000));
  const outcome = readToEnd(hosted.on('data', send));
  send();
  t.ok((await outcome).error);
});

t.test('a new caller is looked up at once, even just after another', async (t) => {
  const clock = new FakeClock();
  const listed = [];
  const records = new Records({ clock }, { all: async () => [listed] });
  for (let n = 0; n < 5; n++) {
    const { id, publicKey } = Identity.fromBytes(
      Buffer.concat([Buffer.from(`01${newId()}`, 'hex'), randomBytes(32)]),
    );
    listed.push({ id, publicKey, expiresAtMs: Infinity });
    const found = records.keyOfCaller(id, publicKey, new AbortController().signal);
    t.strictSame(await Promise.race([found, new Promise(setImmediate)]), publicKey);
  }
});

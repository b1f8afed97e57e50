// Each layer of a stream by itself.
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { Identity } from 'nodera-rendezvous';
import t from 'tap';
import { readFrame } from '#dist/client/handshake.js';
import { credentialsOf } from '#dist/client/stream/certificate.js';
import { Encryption } from '#dist/client/stream/encryption.js';
import { FRAME, encodeData, encodeFrame } from '#dist/client/stream/frames.js';
import { Path } from '#dist/client/stream/path.js';
import { WINDOW_BYTES } from '#dist/client/stream/send-buffer.js';
import { Session } from '#dist/client/stream/session.js';
import { u64 } from '#dist/wire/bytes.js';
import { FakeClock } from '../../support/fake-clock.js';
import { newPipe } from '../../support/pipe.js';
import { until } from '../../support/wait.js';

const INFO = { direct: false, route: 'memory:1' };

t.test('encryption proves both keys, and shows the wire nothing', async (t) => {
  const [caller, host] = [Identity.generate(), Identity.generate()];
  const seen = [];
  const record = (chunk) => seen.push(chunk ?? Buffer.alloc(0)) && [chunk];
  const [near, far] = newPipe({ tampers: [record, record] });
  const hosting = new Encryption(host).asHost(far);
  const ends = await Promise.all([
    new Encryption(caller).asCaller(near, await readFrame(near)),
    hosting,
  ]);
  t.strictSame(
    ends.map(({ publicKey }) => publicKey),
    [host.publicKey, caller.publicKey],
  );
  t.equal(ends[0].socket.getProtocol(), 'TLSv1.3');
  ends[0].socket.end('a secret');
  t.equal(await text(ends[1].socket), 'a secret');
  t.notOk(
    ['a secret', caller.publicKey, host.publicKey].some((each) =>
      Buffer.concat(seen).includes(each),
    ),
  );
  const certificate = new X509Certificate(credentialsOf(host).cert);
  t.ok(certificate.verify(certificate.publicKey));
});

t.test('a path measures its round trip, and is lost after 12 silent seconds', async (t) => {
  const clock = new FakeClock();
  const [near, far] = newPipe();
  const lost = [];
  const path = new Path({ socket: near }, INFO, clock, {
    changed() {},
    lost: (each) => lost.push(each),
  });
  path.start();
  clock.advance(30);
  far.write(encodeFrame(FRAME.pong));
  t.equal(await until(() => path.roundTripMs), 30);
  for (let second = 1; second < 12; second++) path.tick(false);
  t.equal(lost.length, 0);
  path.tick(false);
  t.strictSame(lost, [path]);
});

/** A session, and the far ends of `count` paths, on which a test writes frames by hand. */
function bareSession(count) {
  const session = new Session(new FakeClock(), 'host', {});
  const fars = Array.from({ length: count }, () => {
    const [near, far] = newPipe();
    session.attach({ socket: near }, INFO, 0);
    return far.resume();
  });
  return { session, stream: session.stream, fars };
}
const data = (offset, words) => encodeData(offset, [Buffer.from(words)]);

t.test('a session orders what two paths bring, and drops repeats', async (t) => {
  const {
    stream,
    fars: [old, fresh],
  } = bareSession(2);
  fresh.write(Buffer.concat([data(6, 'ghi'), encodeFrame(FRAME.end, u64(9)), data(2, 'cdefg')]));
  for (const byte of Buffer.concat([data(0, 'ab'), data(0, 'abc')])) old.write(Buffer.of(byte));
  t.equal(await text(stream), 'abcdefghi');
});

t.test('a path that breaks the rules is dropped, and nothing of it is delivered', async (t) => {
  for (const frames of [
    [data(WINDOW_BYTES, 'x')],
    [encodeFrame(FRAME.end, u64(5)), data(5, 'x')],
    [encodeFrame(FRAME.end, u64(5)), encodeFrame(FRAME.end, u64(6))],
    [encodeFrame(FRAME.ack, u64(1), u64(0))],
    [encodeFrame(FRAME.ack)],
    [encodeFrame(FRAME.message, Buffer.from('{"type":"relays"}'))],
    [encodeFrame(99, Buffer.alloc(5000))],
    Array.from({ length: 9000 }, (_, i) => data(1 + i, 'x')),
  ]) {
    const {
      stream,
      fars: [far],
    } = bareSession(1);
    far.write(Buffer.concat(frames));
    await once(far, 'end');
    t.strictSame([stream.route, stream.bytesRead], [undefined, 0]);
  }
});

t.test('a peer that pings and never reads is dropped', async (t) => {
  const deaf = new Duplex({ read() {}, write() {} });
  new Session(new FakeClock(), 'host', {}).attach({ socket: deaf }, INFO, 0);
  deaf.push(Buffer.concat(Array(20_000).fill(encodeFrame(FRAME.ping))));
  await t.resolves(once(deaf, 'close'));
});

import t from 'tap';
import { u32 } from '#dist/wire/bytes.js';
import { field } from '#dist/wire/fields.js';
import { EVENT, FLAG, encodePacket } from '#dist/wire/frame.js';
import { KIND } from '#dist/wire/message-types.js';
import { encodeMessage } from '#dist/wire/messages.js';
import { startOnFakeClock } from '../support/in-process.js';
import { newSigner, signedPeer } from '../support/records.js';
import { inParallel, until } from '../support/wait.js';
import { Dialler, REQUEST } from '../support/wire.js';

const counted = (counts) => Object.fromEntries(Object.entries(counts).filter(([, n]) => n > 0));
const query = (namespace, envelope) =>
  encodeMessage('discover', { namespace, cursor: 0, limit: 0 }, envelope);

t.test(
  'a refused request gets a Nack with its reason and code; an event gets nothing',
  async (t) => {
    const { net, ns, id, clock } = await startOnFakeClock(t, { max_frame_bytes: 1000 });
    const record = (signer) => signedPeer(signer, ns, { issuedAtMs: clock.wallMs() });
    await net.register(record(newSigner(id)));
    const forged = { ...record(newSigner()), signature: Buffer.alloc(64) };
    const cases = [
      ['server-kind', 1, (e) => encodePacket(KIND.announce, [], e)],
      ['malformed', 2, (e) => query(ns, e).fill(3, 9, 10)],
      ['malformed', 3, (e) => encodePacket(KIND.discover, [field.text(1, '')], e)],
      ['too-large', 3, (e) => encodePacket(KIND.discover, [field.bytes(9, Buffer.alloc(999))], e)],
      ['identity-mismatch', 6, (e) => encodeMessage('register', record(newSigner(id)), e)],
      ['bad-signature', 7, (e) => encodeMessage('register', forged, e)],
      [
        'no-reservation',
        11,
        (e) => encodeMessage('connect', { namespace: ns, source: id, target: id }, e),
      ],
    ];
    for (const [detail, code, packet] of cases) {
      const asker = (await net.open()).write(packet(REQUEST));
      const header = { flags: FLAG.response, correlation: 77n };
      t.match(await asker.next(), { type: 'nack', detail, code, correlation: 77n, header }, detail);
      t.equal(await asker.next(), undefined);
      t.equal((await (await net.open()).write(packet(EVENT)).rest()).length, 0);
    }
  },
);

t.test('a refused RelayReserve is answered even where it is a malformed event', async (t) => {
  const { net } = await startOnFakeClock(t);
  const wire = (await net.open()).write(encodePacket(KIND.reserve, [field.text(3, 'x')]));
  t.match(await wire.next(), { accepted: false, reason: 'malformed', header: EVENT });
  t.equal(await wire.next(), undefined);
});

t.test('bad input is counted under its reason, and an empty connection is not', async (t) => {
  const { net, activity, server, lines } = await startOnFakeClock(t);
  const inputs = [[], [u32(4), Buffer.of(0, 36, 0, 1)], [encodePacket(999, [])], [u32(9), 'cut']];
  for (const input of inputs) {
    const wire = (await net.open()).write(...input);
    wire.socket.end();
    await wire.rest();
  }
  await until(() => server.connections === 0);
  t.strictSame(counted(activity.refusals), { 'old-protocol': 1, 'unknown-kind': 1, malformed: 1 });
  t.equal(lines.filter(({ msg }) => msg === 'refused').length, 3);
});

t.test('the quota counts unreadable requests too, and returns with the interval', async (t) => {
  const { net, ns, id, clock } = await startOnFakeClock(t, { per_ip_request_quota: 2 });
  await (await net.open()).write(encodePacket(KIND.register, [field.text(1, '')])).rest();
  async function reasonAfter(ms) {
    clock.advance(ms);
    return (await net.reserve(ns, id)).grant.reason;
  }
  t.strictSame([await reasonAfter(0), await reasonAfter(119_999)], ['', 'quota']);
  t.equal(await reasonAfter(1), '');
});

t.test(
  'a peer that asks without reading is held back, then gets every answer in order',
  async (t) => {
    const { net, ns, clock, activity } = await startOnFakeClock(t, { per_ip_reply_bytes: 0 });
    const record = () => signedPeer(newSigner(), ns, { issuedAtMs: clock.wallMs() });
    await inParallel(4, 50, () => net.register(record()));
    const wire = await net.open();
    const count = 3000;
    const envelopes = Array.from({ length: count }, (_, i) => ({
      ...REQUEST,
      correlation: BigInt(i),
    }));
    wire.socket.pause().end(Buffer.concat(envelopes.map((envelope) => query(ns, envelope))));
    await until(() => activity.servedByType.discover > 0);
    await net.discover(ns);
    t.ok(activity.servedByType.discover < count);
    wire.socket.resume();
    let inOrder = 0;
    for (let frame = await wire.frame(); frame; frame = await wire.frame()) {
      const correlation = frame.readUInt32BE(14);
      if (correlation === inOrder) inOrder++;
    }
    t.equal(inOrder, count);
  },
);

t.test('a frame has the request timeout to arrive, from the last whole one', async (t) => {
  const { net, ns, clock, activity } = await startOnFakeClock(t);
  const wire = await net.open();
  await wire.write(query(ns)).next();
  clock.advance(9000);
  await wire.write(query(ns), u32(50)).next();
  clock.advance(9999);
  t.equal(activity.refusals['request-timeout'], 0);
  clock.advance(1);
  t.equal(await wire.next(), undefined);
});

t.test('a holder may be silent, but not in mid-frame', async (t) => {
  const { net, ns, id, clock, activity, relay } = await startOnFakeClock(t);
  const host = await net.reserve(ns, id);
  clock.advance(100_000);
  host.write(u32(50));
  await until(() => relay.reservations.all()[0].holder.midRequest);
  clock.advance(10_000);
  t.equal(await host.next(), undefined);
  t.equal(activity.refusals['request-timeout'], 1);
});

t.test('on a dual-stack wildcard, peers and routes have their real addresses', async (t) => {
  const { net, ns, id, clock } = await startOnFakeClock(t, { bind_addr: '[::]:0' });
  const signed = signedPeer(newSigner(), ns, { issuedAtMs: clock.wallMs() });
  // The certificate of the tests over TLS is for 127.0.0.1 alone.
  const v6 = new Dialler(
    t,
    net.port,
    '::1',
    net.transport?.hasHandshake ? undefined : net.transport,
  );
  t.match((await net.ask('register', signed, '127.0.0.9')).route, /^127\.0\.0\.9:\d+$/);
  t.match((await v6.ask('register', signed)).route, /^\[::1\]:\d+$/);
  t.equal((await net.reserve(ns, id)).grant.route, net.route);
  t.equal((await v6.reserve(ns, id)).grant.route, `[::1]:${net.port}`);
});

t.test('a connection that never sends a byte is closed without being counted', async (t) => {
  const { net, clock, activity, server } = await startOnFakeClock(t);
  const wire = await net.openBare();
  await until(() => server.connections === 1);
  clock.advance(10_000);
  await wire.rest();
  t.strictSame(counted(activity.refusals), {});
});

t.test('a refusal is logged without its address', async (t) => {
  const { net, ns, id, lines } = await startOnFakeClock(t);
  await (await net.dial(ns, id, '127.0.0.9')).rest();
  t.match(lines.at(-1), { msg: 'refused', reason: 'no-reservation' });
  t.notMatch(JSON.stringify(lines), '127.0.0.9');
});

t.test('a call in a network that is not allowed is denied', async (t) => {
  const { net, ns, id } = await startOnFakeClock(t, { allowed_network_ids: ['0'.repeat(32)] });
  const caller = await net.dial(ns, id);
  t.match(await caller.next(), { detail: 'denied' });
});

t.test(
  'requests of an unknown kind keep their connection only within the query quota',
  async (t) => {
    const { net } = await startOnFakeClock(t, { per_ip_query_quota: 1 });
    const unknown = encodePacket(999, [], REQUEST);
    const wire = (await net.open()).write(unknown, unknown, unknown);
    t.match(await wire.next(), { detail: 'unknown-kind' });
    t.match(await wire.next(), { detail: 'unknown-kind' });
    t.equal(await wire.next(), undefined);
  },
);

t.test('a malformed RelayReserve counts against the quota', async (t) => {
  const { net, ns, id } = await startOnFakeClock(t, { per_ip_request_quota: 1 });
  const wire = (await net.open()).write(encodePacket(KIND.reserve, [field.text(3, 'x')]));
  await wire.rest();
  t.equal((await net.reserve(ns, id)).grant.reason, 'quota');
});

t.test('a PunchSync may be 4096 bytes, and no more', async (t) => {
  const { net, ns, id } = await startOnFakeClock(t);
  const host = await net.reserve(ns, id);
  const signal = encodeMessage('punch', {
    namespace: ns,
    source: id,
    target: id,
    candidates: [],
    goSignalMs: 0,
  });
  const sized = (bytes) =>
    encodePacket(
      KIND.punch,
      [signal.subarray(26), field.bytes(99, Buffer.alloc(bytes - signal.length - 3))],
      REQUEST,
    );
  const wire = (await net.open()).write(sized(4096), sized(4097));
  t.equal((await host.frame()).length, 4096);
  t.equal((await wire.next()).detail, 'too-large');
});

import t from 'tap';
import { field } from '#dist/wire/fields.js';
import { EVENT, encodePacket } from '#dist/wire/frame.js';
import { encodeMessage } from '#dist/wire/messages.js';
import { startOnFakeClock } from '../support/in-process.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { until } from '../support/wait.js';
import { REQUEST } from '../support/wire.js';

const HOME = '127.0.0.2';
const AWAY = '127.0.0.3';
const THIRD = '127.0.0.4';

async function setUp(t, settings) {
  const rig = await startOnFakeClock(t, settings);
  const { net, ns, id, relay, clock } = rig;
  const reserve = (from) => net.reserve(ns, id, from);
  return {
    ...rig,
    reserve,
    register: (from) =>
      net.register(signedPeer(newSigner(id), ns, { issuedAtMs: clock.wallMs() }), from),
    async drop(wire) {
      const before = relay.reservations.size;
      wire.close();
      await until(() => relay.reservations.size < before);
    },
    async wait(from, source) {
      const before = relay.calls.waiting;
      const wire = await net.dial(ns, id, from, source);
      await until(() => relay.calls.waiting > before);
      return wire;
    },
    punch: (wire, source, target = id, goSignalMs = 0) =>
      wire.send('punch', { namespace: ns, source, target, candidates: [], goSignalMs }),
  };
}

t.test('a reservation is closed at its expiry, and a second request renews it', async (t) => {
  const { clock, reserve, ns, id, relay } = await setUp(t);
  const host = await reserve();
  clock.advance(200_000);
  const renewed = await host.send('reserve', { namespace: ns, peer: id }).next();
  t.equal(renewed.expiresAtMs, host.grant.expiresAtMs + 200_000);
  clock.advance(299_999);
  t.equal(relay.reservations.size, 1);
  clock.advance(1);
  t.equal(await host.next(), undefined);
});

t.test('a reserved connection cannot take a second id or make a call', async (t) => {
  const { reserve, ns, id } = await setUp(t);
  const second = (await reserve()).send('reserve', { namespace: ns, peer: newId() });
  t.match(await second.next(), { accepted: false, reason: 'already-reserved' });
  const otherWorld = (await reserve()).send('reserve', { namespace: newNamespace(), peer: id });
  t.match(await otherWorld.next(), { accepted: false, reason: 'already-reserved' });
  const call = (await reserve()).send(
    'connect',
    { namespace: ns, source: id, target: id },
    REQUEST,
  );
  t.match(await call.next(), { detail: 'already-reserved' });
});

t.test('calls wait for 5 s after a reservation ends, and for 10 s each', async (t) => {
  const { clock, net, ns, id, reserve, drop, wait, relay } = await setUp(t);
  await drop(await reserve());
  clock.advance(4999);
  const patient = await wait();
  clock.advance(1);
  t.match(await (await net.dial(ns, id)).next(), { detail: 'no-reservation' });
  clock.advance(9998);
  t.equal(relay.calls.waiting, 1);
  clock.advance(1);
  t.match(await patient.next(), { detail: 'no-reservation' });
  t.equal(relay.calls.queues, 0);
});

t.test('waiting calls go through in order, less those that were reset', async (t) => {
  const { reserve, drop, wait, relay } = await setUp(t);
  await drop(await reserve());
  const sources = [newId(), newId(), newId()];
  const calls = [];
  for (const source of sources) calls.push((await wait(undefined, source)).write(source));
  calls[1].socket.resetAndDestroy();
  calls[2].socket.end();
  await until(() => relay.calls.waiting === 2);
  const first = await reserve();
  t.match([await first.next(), await first.text(32)], [{ source: sources[0] }, sources[0]]);
  const second = await reserve();
  t.match([await second.next(), `${await second.rest()}`], [{ source: sources[2] }, sources[2]]);
});

t.test('a 65th call displaces the latest of the address with the most waiting calls', async (t) => {
  const { net, ns, id, reserve, drop, wait, relay } = await setUp(t);
  await drop(await reserve());
  const greedy = [];
  while (greedy.length < 63) greedy.push(await wait(AWAY));
  await wait(HOME);
  const newcomer = await net.dial(ns, id, THIRD);
  t.match(await greedy.at(-1).next(), { detail: 'queue-full' });
  t.match(await (await net.dial(ns, id, AWAY)).next(), { detail: 'queue-full' });
  t.strictSame([relay.calls.waiting, newcomer.ended], [64, false]);
});

t.test('a superseded reservation gets no call, and stays open until it expires', async (t) => {
  const { clock, net, ns, id, reserve, wait } = await setUp(t);
  const older = await reserve();
  const newer = await reserve();
  await net.dial(ns, id);
  t.equal((await newer.next()).type, 'incoming');
  await wait();
  t.equal(
    (await older.send('discover', { namespace: ns, cursor: 0, limit: 0 }).next()).type,
    'peers',
  );
  clock.advance(300_000);
  t.equal(await older.next(), undefined);
});

t.test(
  'a call takes the registered address, waits 5 s for it, then takes the newest',
  async (t) => {
    const { clock, net, ns, id, reserve, register, wait } = await setUp(t);
    await register(HOME);
    const own = await reserve(HOME);
    const older = await reserve(AWAY);
    const newest = await reserve(THIRD);
    await net.dial(ns, id);
    t.equal((await own.next()).type, 'incoming');
    const source = newId();
    await wait(undefined, source);
    clock.advance(5000);
    await net.dial(ns, id);
    t.equal((await newest.next()).source, source, 'the one that waited goes first');
    t.equal((await older.next()).type, 'incoming');
  },
);

t.test('a holder in the middle of a request finishes it before it is bridged', async (t) => {
  const { net, ns, reserve, wait } = await setUp(t);
  const host = await reserve();
  const query = encodeMessage('discover', { namespace: ns, cursor: 0, limit: 0 });
  await host.write(query, query.subarray(0, 4)).next();
  const caller = await wait();
  host.write(query.subarray(4));
  t.strictSame([(await host.next()).type, (await host.next()).type], ['peers', 'incoming']);
  host.socket.end('mine');
  t.equal(`${await caller.rest()}`, 'mine');
  t.ok(await net.discover(ns));
});

t.test('a reservation whose terms no longer match its proof is not bridged', async (t) => {
  const { net, ns, id, reserve, relay } = await setUp(t);
  const host = await reserve();
  relay.reservations.all()[0].maxBytes++;
  t.match(await (await net.dial(ns, id)).next(), { detail: 'bad-proof' });
  t.equal(await host.next(), undefined);
});

t.test('reserving again after a call, an expiry or a punch costs no quota', async (t) => {
  const causes = {
    async call({ net, ns, id }, host) {
      await net.dial(ns, id, AWAY);
      await host.next();
    },
    expiry: ({ clock }) => clock.advance(30_000),
    async punch({ net, punch, drop }, host) {
      punch(await net.open(AWAY), newId());
      await host.next();
      await drop(host);
    },
  };
  const settings = { per_ip_request_quota: 1, reservation_ttl_seconds: 30 };
  for (const [name, cause] of Object.entries(causes)) {
    const rig = await setUp(t, settings);
    await cause(rig, await rig.reserve(HOME));
    t.equal((await rig.net.reserve(rig.ns, newId(), HOME)).grant.reason, 'quota', 'not another id');
    const again = await rig.reserve(HOME);
    t.equal(again.grant.accepted, true, name);
    await rig.drop(again);
    t.equal((await rig.reserve(HOME)).grant.reason, 'quota', 'once, and not for its own close');
  }
  const late = await setUp(t, settings);
  await late.reserve(HOME);
  late.clock.advance(35_000);
  t.equal((await late.reserve(HOME)).grant.reason, 'quota', 'and only for 5 s');
});

t.test('a pair keeps its go-signal until 2 s after it', async (t) => {
  const { clock, net, ns, id, reserve, punch } = await setUp(t);
  const other = newId();
  const host = await reserve();
  const otherHost = await net.reserve(ns, other);
  const sender = await net.open();
  const goSignalMs = clock.wallMs() + 500;
  punch(sender, other, newId());
  punch(sender, other, id, 5);
  t.match(await host.next(), { goSignalMs }, 'one with no target left the sender connected');
  clock.advance(2499);
  punch(sender, id, other);
  t.match(await otherHost.next(), { goSignalMs });
  clock.advance(1);
  punch(sender, id, other);
  t.match(await otherHost.next(), { goSignalMs: goSignalMs + 2500 });
});

t.test('a PunchSync is forwarded as an event, with fields unknown here', async (t) => {
  const { net, ns, id, reserve } = await setUp(t);
  const host = await reserve();
  const signal = { namespace: ns, source: newId(), target: id, candidates: [], goSignalMs: 0 };
  const fields = [encodeMessage('punch', signal).subarray(26), field.text(70, 'from the future')];
  (await net.open()).write(encodePacket(42, fields, REQUEST));
  const forwarded = await host.next();
  t.match(forwarded.header, EVENT);
  t.ok(forwarded.frame.includes(fields[1]));
});

t.test('a drain refuses waiting calls, and sends superseded holders away too', async (t) => {
  const { net, ns, reserve, drop, wait, drain } = await setUp(t);
  await drop(await reserve());
  const waiting = await wait();
  const other = newId();
  const holders = [await net.reserve(ns, other), await net.reserve(ns, other)];
  drain('update');
  t.match(await waiting.next(), { detail: 'draining' });
  for (const holder of holders) {
    t.match(await holder.next(), { type: 'drainNotice', reason: 'update' });
    t.equal(await holder.next(), undefined);
  }
});

t.test('a free RelayReserve outlasts the close of a superseded reservation', async (t) => {
  const { net, ns, id, reserve, drop } = await setUp(t, { per_ip_request_quota: 2 });
  const superseded = await reserve(HOME);
  const called = await reserve(HOME);
  await net.dial(ns, id);
  await called.next();
  await drop(superseded);
  t.equal((await reserve(HOME)).grant.accepted, true);
});

t.test('a renewal does not cost the free RelayReserve that a PunchSync has earned', async (t) => {
  const { net, ns, id, reserve, drop, punch } = await setUp(t, { per_ip_request_quota: 2 });
  const host = await reserve(HOME);
  punch(await net.open(AWAY), newId());
  await host.next();
  await host.send('reserve', { namespace: ns, peer: id }).next();
  await drop(host);
  t.equal((await reserve(HOME)).grant.accepted, true);
});

t.test('a budget lowered below the count ends circuits and waiting calls at once', async (t) => {
  const { net, reload, reserve, drop, wait } = await setUp(t);
  const { host, caller } = await net.circuit();
  await caller.reaches(host, 'ten bytes.');
  await drop(await reserve());
  const waiting = await wait();
  reload({ relay_monthly_bytes: 5 });
  t.match(await waiting.next(), { detail: 'budget-exhausted' });
  t.match((await reserve()).grant, { reason: 'budget-exhausted' });
  t.equal((await host.rest()).length, 0);
});

t.test('a lone call reaches a host that has moved, when the grace period ends', async (t) => {
  const { net, ns, id, relay, clock, register, reserve, drop } = await setUp(t);
  await register(HOME);
  await drop(await reserve(HOME));
  const moved = await reserve(AWAY);
  await net.dial(ns, id);
  await until(() => relay.calls.waiting === 1);
  clock.advance(4999);
  t.equal(relay.calls.waiting, 1);
  clock.advance(1);
  t.equal((await moved.next()).type, 'incoming');
});

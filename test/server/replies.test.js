import t from 'tap';
import { encodePacket } from '#dist/wire/frame.js';
import { FakeClock } from '../support/fake-clock.js';
import { startOnFakeClock } from '../support/in-process.js';
import { newId, newSigner, signedPeer } from '../support/records.js';
import { sleep, until } from '../support/wait.js';
import { REQUEST } from '../support/wire.js';

const HOG = '127.0.0.66';
const LIGHT = '127.0.0.2';
const padded = (bytes) => [{ kind: 'host', address: 'a'.repeat(bytes), priority: 1 }];

/** Starts a daemon in mid-June, with a world whose page is about 40 kB. */
async function setUp(t, settings) {
  const rig = await startOnFakeClock(t, settings, new FakeClock(Date.UTC(2030, 5, 16)));
  const { net, ns, clock } = rig;
  const record = () =>
    signedPeer(newSigner(), ns, { issuedAtMs: clock.wallMs(), candidates: padded(3700) });
  for (let i = 0; i < 10; i++) await net.register(record());
  const page = async (from) => {
    const reply = await net.discover(ns, from);
    return reply?.detail ?? reply?.type ?? 'closed';
  };
  const punch = (target, bytes) => ({
    namespace: ns,
    source: newId(),
    target,
    candidates: padded(bytes),
    goSignalMs: 0,
  });
  return { ...rig, record, page, punch };
}

/** The same, with the count above the line and a pace of 10,000 bytes a second. */
async function setUpPaced(t) {
  const rig = await setUp(t, { relay_monthly_bytes: 100e9, per_ip_query_quota: 0 });
  rig.relay.budget.spend(rig.relay.budget.leftBytes - 15 * 86_400 * 10_000);
  rig.clock.advance(1000);
  return rig;
}

t.test(
  'past per_ip_reply_bytes, queries are refused, but not registrations or calls',
  async (t) => {
    const { net, ns, id, clock, page, record, punch } = await setUp(t, {
      per_ip_reply_bytes: 81_000,
    });
    const host = await net.reserve(ns, id);
    t.strictSame([await page(HOG), await page(HOG), await page(HOG)], ['peers', 'peers', 'quota']);
    t.match(await net.ask('punch', punch(id, 3000), HOG), { detail: 'quota' });
    t.equal(await page(LIGHT), 'peers');
    t.equal(await net.register(record(), HOG), 'admitted');
    await net.dial(ns, id, HOG);
    t.equal((await host.next()).type, 'incoming');
    clock.advance(120_000);
    t.equal(await page(HOG), 'peers');
  },
);

t.test('PunchSyncs count against their sender, and not their target', async (t) => {
  const { net, ns, id, page, punch } = await setUp(t, { per_ip_reply_bytes: 50_000 });
  const host = await net.reserve(ns, id, LIGHT);
  const sender = await net.open(HOG);
  for (let i = 0; i < 5; i++) {
    sender.send('punch', punch(id, 3000));
    await host.next();
  }
  t.strictSame([await page(HOG), await page(LIGHT)], ['quota', 'peers']);
});

t.test(
  'while paced, a page waits up to 2 s for its address, and is otherwise refused',
  async (t) => {
    const { net, ns, clock, page, activity } = await setUpPaced(t);
    t.strictSame([await page(HOG), await page(HOG)], ['peers', 'peers']);
    const waiting = await net.open(HOG);
    waiting.send('discover', { namespace: ns, cursor: 0, limit: 0 });
    waiting.send('reserve', { namespace: ns, peer: newId() }).socket.end();
    await until(() => activity.servedByType.discover === 3);
    t.equal(await page(HOG), 'quota');
    t.equal(await page(LIGHT), 'peers');
    t.equal(waiting.buffered, 0);
    clock.advance(2000);
    t.equal((await waiting.next()).records.length, 10);
    t.equal((await waiting.next()).type, 'reservation', 'the request behind it kept its turn');
  },
);

t.test('while paced, a large PunchSync waits too, and a small frame does not', async (t) => {
  const { net, ns, id, clock, server, punch, record } = await setUpPaced(t);
  const host = await net.reserve(ns, id, LIGHT);
  server.replies.charge(HOG, 75_000);
  (await net.open(HOG)).send('punch', punch(id, 3000)).send('punch', punch(id, 10));
  t.equal((await host.next()).candidates[0].address.length, 10);
  t.equal(await net.register(record(), HOG), 'admitted');
  await sleep(20);
  t.equal(host.buffered, 0);
  clock.advance(2000);
  t.equal((await host.next()).candidates[0].address.length, 3000);
});

t.test('while paced, an address that floods is not answered until it has paid', async (t) => {
  const { net, ns, clock, page, server, activity } = await setUpPaced(t);
  const flood = (await net.open(HOG)).write(...Array(9000).fill(encodePacket(999, [], REQUEST)));
  await flood.rest();
  t.ok(activity.refusals['unknown-kind'] < 2000, 'Nacks that keep the connection are queries');

  const open = await net.open(HOG);
  await open.send('reserve', { namespace: ns, peer: newId() }).next();
  server.replies.charge(HOG, 500_000);
  t.equal((await open.write(encodePacket(999, [], REQUEST)).rest()).length, 0);
  t.strictSame([await page(HOG), await page(LIGHT)], ['closed', 'peers']);
  clock.advance(80_000);
  t.equal(await page(HOG), 'peers');
});

t.test("a host's next reservation is paid for by its caller", async (t) => {
  const { net, ns, id, page } = await setUp(t, { per_ip_reply_bytes: 45_000 });
  for (let i = 0; i < 100; i++) {
    const host = await net.reserve(ns, id, LIGHT);
    await net.dial(ns, id, HOG);
    await host.next();
  }
  t.strictSame([await page(HOG), await page(LIGHT)], ['quota', 'peers']);
});

t.test('the log and the status say when traffic is paced, and when that is over', async (t) => {
  const { lines, status, reload } = await setUpPaced(t);
  t.match(lines.at(-1), { level: 40, msg: /is paced/, bytesPerSecond: 10_000 });
  t.equal(Math.round(status().budget.pacedBytesPerSecond), 10_000);
  reload({ budget_pacing: false });
  t.match(lines.slice(-2), [{ msg: /no longer paced/ }, { problem: 'budget-short' }]);
  t.equal(status().budget.pacedBytesPerSecond, null);
});

t.test('a reply can spend the budget, and the reserve then ends at its last byte', async (t) => {
  const { net, ns, relay, page, record, status } = await setUp(t, {
    relay_monthly_bytes: 1e6,
    budget_pacing: false,
  });
  const { budget } = relay;
  const { host } = await net.circuit();
  budget.spend(budget.leftBytes - 10);
  t.equal(await page(), 'peers');
  t.equal((await host.rest()).length, 0, 'circuits end');

  t.equal(status().isReady, true);
  const [large, small] = [await net.open(), await net.open()];
  budget.spend(budget.leftWithReserveBytes - 2000);
  large.send('discover', { namespace: ns, cursor: 0, limit: 0 });
  t.equal(await large.next(), undefined, 'a page that does not fit is not sent');
  t.match(await small.send('register', record()).next(), { type: 'observed' });
  budget.spend(budget.leftWithReserveBytes - 1000);
  t.equal((await (await net.open()).rest()).length, 0, 'connections are closed at accept');
  t.equal(status().isReady, false);
  t.ok(budget.usedBytes <= 101e6);
});

t.test("while paced, a caller pays for its host's next connection", async (t) => {
  const { net, ns, id, relay } = await setUpPaced(t);
  const debtMs = (address) => relay.circuits.shaper.payOffMs(address, 0);
  relay.circuits.shaper.addDebt('spent', 1e6);
  for (let i = 0; i < 30; i++) {
    const host = await net.reserve(ns, id, LIGHT);
    await net.dial(ns, id, HOG);
    await host.next();
  }
  t.ok(debtMs(LIGHT) < debtMs(HOG) / 10, `${debtMs(LIGHT)} ms beside ${debtMs(HOG)}`);
});

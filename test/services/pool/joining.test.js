// Members that join, differ and leave.
import t from 'tap';
import { Comparison } from '#dist/services/pool/comparison.js';
import { startBinary } from '../../support/binary.js';
import { startLink } from '../../support/link.js';
import { needs } from '../../support/needs.js';
import { STORE, poolSettings, startMember, startPool, untilReady } from '../../support/pool.js';
import { PROXY_HEADERS } from '../../support/proxy.js';
import { newId, newNamespace, newSigner, signedPeer } from '../../support/records.js';
import { inParallel, sleep, until } from '../../support/wait.js';
import { Dialler, freePort } from '../../support/wire.js';

const WITH_STORE = needs(STORE);
const OPEN = { per_ip_request_quota: 0 };
const fill = (daemon, namespace, count) =>
  inParallel(8, count, () => daemon.register(signedPeer(newSigner(), namespace)));

t.test('a new member is not ready until it has the directory', WITH_STORE, async (t) => {
  const { store, members, settings } = await startPool(t, 1, OPEN);
  await fill(members[0], newNamespace(), 1000);
  const link = Object.assign(await startLink(t, store), { delayMs: 200 });
  const late = await startMember(t, { ...settings, pool_url: link.url });
  t.equal(await (await late.get('/readyz')).text(), 'starting\n');
  await untilReady(late);
  t.has(await late.metrics(), { records: 1000 });
});

t.test('a member whose store is down, or hangs, still becomes ready', WITH_STORE, async (t) => {
  const { store, settings } = await startPool(t, 0);
  store.program.child.kill('SIGSTOP');
  const absent = poolSettings({ url: `redis://127.0.0.1:${await freePort()}` });
  for (const each of [absent, settings]) await t.resolves(untilReady(await startMember(t, each)));
});

t.test('a difference that no message told of is found and repaired', WITH_STORE, async (t) => {
  const namespace = newNamespace();
  const alone = await startBinary(t, OPEN);
  await fill(alone, namespace, 300);
  await alone.stop();
  const { members, settings } = await startPool(t, 1, OPEN);
  await fill(members[0], namespace, 300);
  // Recent records would be fetched anyway.
  await sleep(5100);
  const returned = await startMember(t, settings, { dir: alone.dir });
  await until(async () => (await members[0].metrics()).records === 600);
  t.strictSame(await members[0].listAll(namespace), await returned.listAll(namespace));
  t.has(await members[0].metrics(), { pool_repairs_total: 1 });
});

t.test(
  'only a lasting difference is repaired, and one that stays is tried ever less often',
  async (t) => {
    const own = Int32Array.of(1, 2, 3);
    const comparison = new Comparison();
    t.strictSame(comparison.toRepair(own, [0, 0, 3]), []);
    t.strictSame(comparison.toRepair(own, [1, 0, 0]), [1]);
    const seconds = [];
    for (let second = 0; second < 100; second++) {
      if (second === 90) comparison.reset();
      if (!comparison.begin(second * 1000)) continue;
      seconds.push(second);
      comparison.toRepair(own, [0, 0, 0]);
    }
    t.strictSame(seconds, [0, 2, 4, 8, 16, 32, 64, 90, 92, 94, 96, 98]);
  },
);

t.test(
  'a draining member closes its listener only once another is ready',
  WITH_STORE,
  async (t) => {
    const { members, settings } = await startPool(t, 1);
    const [leaving] = members;
    const { host, caller } = await leaving.circuit();
    const holder = await leaving.reserve(newNamespace(), newId());
    leaving.child.kill('SIGTERM');
    t.equal((await holder.next()).type, 'drainNotice');
    t.equal((await leaving.discover(newNamespace())).type, 'peers');
    t.equal(holder.ended, false);

    await startMember(t, settings);
    t.equal((await holder.rest()).length, 0);
    await t.rejects(leaving.open(), { code: 'ECONNREFUSED' });
    t.ok(await caller.reaches(host, 'circuits go on'));
  },
);

t.test('a member whose budget is spent is not ready while another is', WITH_STORE, async (t) => {
  const { members, settings } = await startPool(t, 1);
  const spent = await startMember(t, { ...settings, relay_monthly_bytes: 1 });
  await untilReady(spent);
  await spent.discover(newNamespace());
  t.equal(await (await spent.get('/readyz')).text(), 'budget-exhausted\n');
  await members[0].stop();
  await untilReady(spent);
});

t.test('/readyz takes a PROXY header, whole or in pieces', WITH_STORE, async (t) => {
  const { members } = await startPool(t, 1);
  await untilReady(members[0]);
  const monitor = new Dialler(t, Number(new URL(members[0].url).port));
  for (const header of Object.values(PROXY_HEADERS)) {
    const check = (await monitor.open()).write(header.subarray(0, 3));
    await sleep(5);
    check.write(header.subarray(3), 'GET /readyz HTTP/1.1\r\nConnection: close\r\n\r\n');
    t.match(`${await check.rest()}`, /^HTTP\/1.1 200 /);
  }
});

t.test('one failed connection to the store does not make a member ready', WITH_STORE, async (t) => {
  const { store, members, settings } = await startPool(t, 1, OPEN);
  await fill(members[0], newNamespace(), 100);
  const link = await startLink(t, store);
  link.target = { port: await freePort() };
  const late = await startMember(t, { ...settings, pool_url: link.url });
  await late.logged('store is down');
  t.equal((await late.get('/readyz')).status, 503);
  link.target = store;
  await untilReady(late);
  t.has(await late.metrics(), { records: 100 });
});

t.test('members that stop together do not rely on each other', WITH_STORE, async (t) => {
  const { members } = await startPool(t, 2);
  const holders = [];
  for (const member of members) {
    await untilReady(member);
    await member.circuit();
    holders.push(await member.reserve(newNamespace(), newId()));
  }
  for (const { child } of members) child.kill('SIGTERM');
  await sleep(1000);
  t.match(holders, [{ ended: false }, { ended: false }]);
});

t.test('a pool_route that two members share is reported', WITH_STORE, async (t) => {
  const { members, settings } = await startPool(t, 1);
  const copy = await startMember(t, { ...settings, pool_route: members[0].route });
  t.match(await copy.logged('another member has this pool_route'), { level: 40 });
  t.match(await (await copy.get('/')).text(), 'Another member has this pool_route');
});

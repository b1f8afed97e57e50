import t from 'tap';
import { startBinary, BINARY } from '../support/binary.js';
import { needs } from '../support/needs.js';
import {
  STORE,
  newStore,
  poolSettings,
  seesMembers,
  startMember,
  startPool,
} from '../support/pool.js';
import { signedPost } from '../support/presence.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { inParallel, until } from '../support/wait.js';

const WITH_STORE = needs(STORE);
const WHOLE_AGAIN_MS = 10_000;

/** Has `member` serve its own peers, and gives a check that `other` has come to know all of it. */
async function serveAlone(t, member) {
  const [ns, id, post] = [newNamespace(), newId(), signedPost()];
  await inParallel(8, 250, (i) => member.register(signedPeer(newSigner(), ns), `127.0.8.${i + 1}`));
  const { host, caller } = await member.circuit();
  t.equal(await host.text(caller.write('local') && 5), 'local');
  t.strictSame([await member.post(post), await member.lookUp(post.id)], ['ok', post.blob]);
  const holder = await member.reserve(ns, id);
  return async (other) => {
    const lastPage = () => other.ask('discover', { namespace: ns, cursor: 249, limit: 0 });
    const knows = async () =>
      (await lastPage()).records.length === 1 && (await other.lookUp(post.id)) === post.blob;
    await until(knows, WHOLE_AGAIN_MS);
    await other.dial(ns, id);
    t.equal((await holder.next()).type, 'incoming');
  };
}

async function showsOutage(t, member) {
  t.match(await member.logged('store is down'), { level: 40 });
  t.has(await member.metrics(), { pool_store_up: 0, pool_members: 1 });
  t.match(await (await member.get('/')).text(), 'The store is down');
}

t.test('a store that has not started yet', WITH_STORE, async (t) => {
  const store = await newStore(t);
  const settings = poolSettings(store);
  const members = await Promise.all([0, 1, 2].map(() => startMember(t, settings)));
  const knownAt = await serveAlone(t, members[0]);
  await showsOutage(t, members[0]);
  await store.start();
  await knownAt(members[1]);
  const lines = members[0].logs().filter(({ msg }) => msg.includes('store is'));
  t.strictSame(
    lines.map(({ level }) => level),
    [40, 30],
    'once down, once up',
  );
  t.notMatch(members[0].program.stderr, /w(@|%40)rd/);
});

t.test('a store that is killed, and comes back empty', WITH_STORE, async (t) => {
  const { store, members } = await startPool(t);
  const [[a, b, c], ns, leaver, post] = [members, newNamespace(), newSigner(), signedPost()];
  const crossing = await a.circuit({ via: b });
  await Promise.all([a.register(signedPeer(leaver, ns)), b.post(post)]);
  await until(async () => (await c.discover(ns)).records.length === 1);
  await store.program.stop('SIGKILL');
  await showsOutage(t, a);

  const knownAt = await serveAlone(t, a);
  await b.register(signedPeer(leaver, ns, { event: 'unregister' }));
  const [contested, id] = [newNamespace(), newId()];
  const [earlier, later] = [
    signedPeer(newSigner(id), contested),
    signedPeer(newSigner(id), contested),
  ];
  await a.register(earlier).then(() => a.discover(ns));
  t.equal(await c.register(later), 'admitted');
  t.equal(await crossing.host.text(crossing.caller.write('uncut') && 5), 'uncut');

  await store.start();
  await knownAt(c);
  t.ok(await until(async () => (await c.lookUp(post.id)) === post.blob));
  t.ok(await until(async () => (await c.discover(ns)).records.length === 0));
  t.ok(
    await until(async () => (await c.discover(contested)).records[0].record.equals(earlier.record)),
  );
});

t.test('a store that hangs', WITH_STORE, async (t) => {
  const { store, members } = await startPool(t);
  store.program.child.kill('SIGSTOP');
  const knownAt = await serveAlone(t, members[0]);
  await showsOutage(t, members[0]);
  store.program.child.kill('SIGCONT');
  await knownAt(members[2]);
  await seesMembers(members);
  store.program.child.kill('SIGSTOP');
  t.equal(await members[1].stop(), 0, 'nor does it hold up a stop');
});

t.test(
  'a member that is killed is dropped, and its peers are reached again elsewhere',
  WITH_STORE,
  async (t) => {
    const { members } = await startPool(t);
    const [[a, b, c], ns, peer] = [members, newNamespace(), newSigner()];
    await a.reserve(ns, peer.id);
    await a.register(signedPeer(peer, ns));
    await until(async () => (await b.discover(ns)).records.length === 1);
    await a.stop('SIGKILL');
    (await b.dial(ns, peer.id)).write('waited');
    await b.logged('pool-leg');
    const again = await c.reserve(ns, peer.id);
    t.strictSame([(await again.next()).type, await again.text(6)], ['incoming', 'waited']);
    t.ok(await seesMembers([b, c]));
    const restarted = await a.startAgain();
    t.ok(
      await until(async () => (await restarted.discover(ns)).records.length === 1),
      'it gets its records back',
    );
  },
);

t.test('alone, no optional library is loaded', async (t) => {
  const { program } = await startBinary(
    t,
    {},
    { command: [BINARY], env: { NODE_DEBUG: 'module,esm' } },
  );
  t.match(program.stderr, 'node_modules/pino');
  t.notMatch(program.stderr, /@redis|prom-client|dist\/(pool|presence)\//);
});

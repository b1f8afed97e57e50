import t from 'tap';
import { systemClock } from '#dist/util/clock.js';
import { MAX_UNSENT_BYTES, Store } from '#dist/services/pool/store.js';
import { BINARY, inProject, launch, startBinary } from '../../support/binary.js';
import { FakeClock } from '../../support/fake-clock.js';
import { needs } from '../../support/needs.js';
import {
  PASSWORD,
  STORE,
  newStore,
  poolSettings,
  seesMembers,
  startMember,
  startPool,
} from '../../support/pool.js';
import { newId, newNamespace, newSigner, signedPeer } from '../../support/records.js';
import { inParallel, until } from '../../support/wait.js';

const WITH_STORE = needs(STORE);
const WHOLE_AGAIN_MS = 10_000;

/** Has `member` serve its own peers, and gives a check that `other` has come to know all of it. */
async function serveAlone(t, member) {
  const ns = newNamespace();
  const id = newId();
  await inParallel(8, 250, (i) => member.register(signedPeer(newSigner(), ns), `127.0.8.${i + 1}`));
  const { host, caller } = await member.circuit();
  t.ok(await caller.reaches(host, 'local'));
  const holder = await member.reserve(ns, id);
  return async (other) => {
    const lastPage = () => other.ask('discover', { namespace: ns, cursor: 249, limit: 0 });
    const knows = async () => (await lastPage()).records.length === 1;
    await until(knows, WHOLE_AGAIN_MS);
    await other.dial(ns, id);
    t.equal((await holder.next()).type, 'incoming');
  };
}

async function showsOutage(t, member) {
  t.match(await member.logged('store is down'), { level: 40 });
  t.has(await member.metrics(), { pool_store_up: 0, pool_members: 1 });
  t.match(await (await member.get('/')).text(), 'store is down: serving alone');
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
  const [a, b, c] = members;
  const ns = newNamespace();
  const leaver = newSigner();
  const crossing = await a.circuit({ via: b });
  await a.register(signedPeer(leaver, ns));
  await until(async () => (await c.discover(ns)).records.length === 1);
  await store.program.stop('SIGKILL');
  await showsOutage(t, a);

  const knownAt = await serveAlone(t, a);
  await b.register(signedPeer(leaver, ns, { event: 'unregister' }));
  const contested = newNamespace();
  const id = newId();
  const earlier = signedPeer(newSigner(id), contested);
  const later = signedPeer(newSigner(id), contested);
  await a.register(earlier).then(() => a.discover(ns));
  t.equal(await c.register(later), 'admitted');
  t.ok(await crossing.caller.reaches(crossing.host, 'uncut'));

  await store.start();
  await knownAt(c);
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
    const [a, b, c] = members;
    const ns = newNamespace();
    const peer = newSigner();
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
  t.notMatch(program.stderr, /@redis|prom-client|services\/(pool\/pool|presence\/presence)\.js/);
});

t.test('a store that quotes the password back does not get it logged', WITH_STORE, async (t) => {
  const store = await (
    await newStore(t, (port) => ['--port', port, '--rename-command', 'HELLO', ''])
  ).start();
  const member = await startMember(t, poolSettings(store));
  t.match(await member.logged('store is down'), { cause: 'unknown command' });
  t.notMatch(member.program.stderr + (await (await member.get('/')).text()), PASSWORD);
});

t.test('a member can answer the very first message that it gets', WITH_STORE, async (t) => {
  const server = await (await newStore(t)).start();
  const settings = poolSettings(server);
  const first = new Store(systemClock, settings);
  first.close();
  const chatter = `const client = require('@redis/client').createClient({ url: '${server.url}' });
    client.connect().then(async () => { for (let i = 0; i < 1e6; i++) await client.publish('${first.prefix}all', '.'); });`;
  launch(t, [process.execPath, '-e', chatter], { cwd: inProject('') });
  for (let i = 0; i < 50; i++) {
    const store = new Store(systemClock, settings);
    let wasUp;
    store.once('message', () => (wasUp = store.isUp));
    await until(() => wasUp !== undefined);
    store.close();
    t.equal(wasUp, true);
  }
});

t.test(
  'messages for a hung store are queued up to 8 MiB, and then dropped',
  WITH_STORE,
  async (t) => {
    const server = await (await newStore(t)).start();
    const store = new Store(new FakeClock(), poolSettings(server));
    t.teardown(() => store.close());
    const received = [];
    store.on('message', (message) => received.push(message.length));
    await until(() => store.isUp);

    server.program.child.kill('SIGSTOP');
    const message = Buffer.alloc(1 << 20);
    for (let i = 0; i < 50; i++) store.publish('all', message);
    t.equal(store.unsentBytes, MAX_UNSENT_BYTES + message.length);

    server.program.child.kill('SIGCONT');
    await until(() => store.unsentBytes === 0);
    store.publish('all', Buffer.from('last'));
    await until(() => received.at(-1) === 4);
    t.equal(received.length, 10);
  },
);

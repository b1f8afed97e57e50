// Presence in a pool, where its records are kept in the shared store.
import t from 'tap';
import { needs } from '../../support/needs.js';
import { STORE, startPool } from '../../support/pool.js';
import { newPresenceId, signedPost, startWithPresence, unixNow } from '../../support/presence.js';
import { newNamespace, newSigner, signedPeer } from '../../support/records.js';
import { until } from '../../support/wait.js';

const WITH_STORE = needs(STORE);
const HOME = '127.0.77.2';
const startPresencePool = (t, count = 3) => startPool(t, count, {}, { start: startWithPresence });

t.test('presence is shared, and one of many racing posters owns an id', WITH_STORE, async (t) => {
  const { members } = await startPresencePool(t);
  const id = newPresenceId();
  const exp = unixNow() + 100;
  const posters = members.map(() => newSigner());
  const posts = posters.map((poster) => signedPost({ id, poster, exp }));
  const verdicts = await Promise.all(members.map((member, i) => member.post(posts[i])));
  t.strictSame(verdicts.toSorted(), ['ok', 'owned', 'owned']);
  const winner = verdicts.indexOf('ok');
  const elsewhere = members[(winner + 1) % 3];
  t.equal(await elsewhere.lookUp(id), posts[winner].blob);
  t.equal(await elsewhere.post(signedPost({ id, poster: posters[winner], exp: exp - 1 })), 'stale');
  const update = signedPost({ id, poster: posters[winner], exp: exp + 1 });
  t.equal(await elsewhere.post(update), 'ok');
  t.equal(await members[winner].lookUp(id), update.blob);
});

t.test(
  'the store sees no address and no payload, and every key in it expires',
  WITH_STORE,
  async (t) => {
    const { members, store } = await startPresencePool(t);
    const watcher = await store.client();
    const reader = await store.client();
    const seen = [];
    await watcher.monitor((line) => seen.push(line));
    await members[0].register(signedPeer(newSigner(), newNamespace()), HOME);
    await members[0].post(signedPost(), { localAddress: HOME });
    const { host, caller } = await members[0].circuit({ via: members[1], from: HOME });
    caller.write(Buffer.alloc(1 << 20, 'payload'));
    await host.read(1 << 20);
    const keys = await reader.keys('*');
    t.equal(keys.filter((key) => key.includes(':presence:')).length, 1);
    t.ok((await Promise.all(keys.map((key) => reader.pTTL(key)))).every((ms) => ms > 0));
    await until(() => seen.some((line) => /pttl/i.test(line)));
    t.notMatch(seen.join(), /127\.0\.77\.|payload/);
    t.ok(seen.join().length < 200_000);
  },
);

t.test('an outage does not cost a presence owner its id', WITH_STORE, async (t) => {
  const { store, members } = await startPresencePool(t, 2);
  const owner = members[0];
  const poster = newSigner();
  const post = signedPost({ poster });
  await owner.post(post);
  await store.program.stop('SIGKILL');
  await members[1].logged('store is down');
  const squat = signedPost({ id: post.id });
  t.equal(await members[1].post(squat), 'ok');
  owner.child.kill('SIGSTOP');
  await store.start();
  const reader = await store.client();
  await until(async () => (await reader.keys(`*${post.id}*`)).length === 2);
  owner.child.kill('SIGCONT');
  await until(async () => (await members[1].lookUp(post.id)) === post.blob);
  t.equal(await members[1].post(signedPost({ poster, id: post.id })), 'ok');
  t.equal(await members[1].post(squat), 'owned');
});

t.test(
  'a store that is flushed is filled again, and one that is full is reported',
  WITH_STORE,
  async (t) => {
    const { store, members } = await startPresencePool(t, 2);
    const [a, b] = members;
    const admin = await store.client();
    const first = signedPost();
    const second = signedPost();
    await a.post(first);
    await until(async () => (await admin.keys('*:member:*')).length === 2);
    await admin.flushAll();
    t.ok(await until(async () => (await b.lookUp(first.id)) === first.blob));
    await admin.configSet('maxmemory', '1');
    t.equal(await a.post(second), 'ok');
    await until(async () => (await a.metrics()).pool_presence_failing === 1);
    await admin.configSet('maxmemory', '0');
    t.ok(await until(async () => (await b.lookUp(second.id)) === second.blob));
  },
);

t.test(
  'a member serves alone while the store hangs, and shares afterwards',
  WITH_STORE,
  async (t) => {
    const { store, members } = await startPresencePool(t, 2);
    const [a, b] = members;
    const post = signedPost();
    store.program.child.kill('SIGSTOP');
    t.equal(await a.post(post), 'ok');
    t.equal(await a.lookUp(post.id), post.blob);
    await a.logged('store is down');
    store.program.child.kill('SIGCONT');
    t.ok(await until(async () => (await b.lookUp(post.id)) === post.blob));
  },
);

t.test('a displaced record leaves the store too', WITH_STORE, async (t) => {
  const { members } = await startPool(
    t,
    2,
    { max_presence_records: 65 },
    { start: startWithPresence },
  );
  const [a, b] = members;
  const crowd = Array.from({ length: 65 }, () => signedPost());
  for (const post of crowd) await a.post(post, { localAddress: HOME });
  const newcomer = signedPost();
  t.equal(await a.post(newcomer), 'ok');
  t.equal(await b.lookUp(newcomer.id), newcomer.blob);
  t.ok(await until(async () => (await b.lookUp(crowd[0].id)) === 'not_found'));
});

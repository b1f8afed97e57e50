// Stores as they are really set up: replicated, clustered, behind TLS, with ACLs and a memory limit.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { createServer } from 'node:tls';
import t from 'tap';
import { inProject, scratch } from '../../support/binary.js';
import { selfSigned } from '../../support/certificate.js';
import { startLink } from '../../support/link.js';
import { needs } from '../../support/needs.js';
import {
  STORE,
  newStore,
  poolSettings,
  seesMembers,
  startMember,
  startPool,
  startReplicated,
  startStore,
} from '../../support/pool.js';
import { signedPost, startWithPresence } from '../../support/presence.js';
import { sleep, until } from '../../support/wait.js';
import { freePort } from '../../support/wire.js';

const WITH_STORE = needs(STORE);
const WITH_TLS = needs(STORE, 'openssl');
const WITH_PRESENCE = { start: startWithPresence };

async function sharesPresence(t, settings) {
  const members = await Promise.all([1, 2].map(() => startMember(t, settings, WITH_PRESENCE)));
  await seesMembers(members);
  const post = signedPost();
  await members[0].post(post);
  t.equal(await members[1].lookUp(post.id), post.blob);
  await sleep(1200);
  t.has(await members[0].metrics(), { pool_store_up: 1, pool_presence_failing: 0 });
}

async function startClusterNode(t, firstSlot, lastSlot) {
  const busPort = `${await freePort()}`;
  const store = await startStore(t, '--cluster-enabled', 'yes', '--cluster-port', busPort);
  const client = await store.client();
  const cluster = (...args) => client.sendCommand(['CLUSTER', ...args.map(String)]);
  await cluster('ADDSLOTSRANGE', firstSlot, lastSlot);
  return { ...store, busPort, cluster };
}

t.test(
  'after a failover behind a fixed endpoint, members follow the primary',
  WITH_STORE,
  async (t) => {
    const { primary, failOver } = await startReplicated(t);
    const link = await startLink(t, primary);
    const settings = poolSettings(link);
    const early = await startMember(t, settings);
    await seesMembers([early]);
    link.target = await failOver();
    await seesMembers([early, await startMember(t, settings)]);
    t.match(await early.logged('store is down'), { cause: /replica/ });
  },
);

t.test('a cluster of one shard works', WITH_STORE, async (t) => {
  const node = await startClusterNode(t, 0, 16383);
  await until(
    async () => `${await node.cluster('INFO')}`.includes('cluster_state:ok'),
    15_000,
    100,
  );
  await sharesPresence(t, poolSettings(node));
});

t.test('a sharded cluster is refused by name', WITH_STORE, async (t) => {
  const [a, b] = [await startClusterNode(t, 0, 8000), await startClusterNode(t, 8001, 16383)];
  await a.cluster('MEET', '127.0.0.1', b.port, b.busPort);
  await until(async () => `${await a.cluster('INFO')}`.includes('cluster_size:2'), 15_000, 100);
  const member = await startMember(t, poolSettings(a));
  t.match(await member.logged('store is down'), { cause: /sharded cluster \(2 shards\)/ });
});

t.test('an ACL user is told the rules that it needs, and those suffice', WITH_STORE, async (t) => {
  const store = await startStore(t);
  const admin = await store.client();
  const setUser = (rules) =>
    admin.sendCommand([
      'ACL',
      'SETUSER',
      'relay',
      'reset',
      'on',
      '>s3cret',
      'resetchannels',
      ...rules.split(' '),
    ]);
  const settings = poolSettings({ url: `redis://relay:s3cret@127.0.0.1:${store.port}` });
  await setUser('~* +@all');
  const { cause } = await (await startMember(t, settings)).logged('store is down');
  const [, rules] = /NOPERM.+needs (&.+)/.exec(cause);
  t.ok(readFileSync(inProject('docs/pool.md'), 'utf8').includes(rules), 'the docs give the same');
  await setUser(rules);
  await sharesPresence(t, poolSettings({ url: settings.pool_url }));
});

t.test(
  'a member presents a client certificate, and is told when it lacks one',
  WITH_TLS,
  async (t) => {
    const { cert, key } = await selfSigned(scratch(t));
    const files = ['--tls-cert-file', cert, '--tls-key-file', key, '--tls-ca-cert-file', cert];
    const store = await (
      await newStore(t, (port) => ['--port', '0', '--tls-port', port, ...files])
    ).start();
    const settings = {
      ...poolSettings({ url: store.url.replace('redis', 'rediss') }),
      pool_tls_ca_file: cert,
    };
    const without = await startMember(t, settings);
    t.match(await without.logged('store is down'), { cause: /pool_tls_cert_file/ });
    await sharesPresence(t, { ...settings, pool_tls_cert_file: cert, pool_tls_key_file: key });
    for (const [pool_tls_key_file, expected] of [
      ['absent.pem', /pool_tls_key_file .+ENOENT/],
      [cert, /its key cannot be used/],
    ])
      await t.rejects(
        startMember(t, { ...settings, pool_tls_cert_file: cert, pool_tls_key_file }),
        expected,
      );
  },
);

t.test('rediss:// sends the server name', WITH_TLS, async (t) => {
  const { cert, key } = await selfSigned(scratch(t), 'DNS:localhost');
  const store = await startStore(t);
  const names = new Set();
  const front = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, (socket) => {
    names.add(socket.servername);
    socket
      .on('error', () => {})
      .pipe(connect(store.port, '127.0.0.1').on('error', () => {}))
      .pipe(socket);
  });
  await once(front.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => front.close());
  const url = store.url
    .replace('redis', 'rediss')
    .replace(/@.+/, `@localhost:${front.address().port}`);
  await (
    await startMember(t, { ...poolSettings({ url }), pool_tls_ca_file: cert })
  ).logged('store is up');
  t.strictSame([...names], ['localhost']);
});

t.test('evicted presence records are reported, and written back', WITH_STORE, async (t) => {
  const { store, members } = await startPool(t, 2, {}, WITH_PRESENCE);
  const [a, b] = members;
  const admin = await store.client();
  const usedBytes = Number(/used_memory:(\d+)/.exec(await admin.info('memory'))[1]);
  await admin.configSet({
    'maxmemory-policy': 'volatile-lru',
    maxmemory: `${usedBytes + 250_000}`,
  });
  const posts = Array.from({ length: 200 }, () => signedPost());
  for (const post of posts) await a.post(post);
  await until(async () => (await a.metrics()).pool_presence_failing === 1);
  t.match(await a.logged('evicts presence records'), { level: 50 });
  await admin.configSet('maxmemory', '0');
  await until(async () => (await a.metrics()).pool_presence_failing === 0);
  const found = await Promise.all(posts.map(({ id }) => b.lookUp(id)));
  t.strictSame(
    found,
    posts.map(({ blob }) => blob),
  );
});

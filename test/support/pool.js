import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createClient } from '@redis/client';
import { inProject, launch, scratch } from './binary.js';
import { findProgram } from './needs.js';
import { startMonitored } from './monitor.js';
import { until } from './wait.js';
import { Dialler, freePort } from './wire.js';

export const STORE = ['valkey-server', 'redis-server'];
export const PASSWORD = 'pass/w@rd';

/** A real store that can be killed and started again, empty, on the same port. */
export async function newStore(t, listenOn = (port) => ['--port', port]) {
  const port = await freePort();
  const url = `redis://:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}`;
  const args = [
    '--bind',
    '127.0.0.1',
    '--save',
    '',
    '--requirepass',
    PASSWORD,
    ...listenOn(`${port}`),
  ];
  const store = {
    url,
    port,
    async start() {
      store.program = launch(t, [findProgram(...STORE), ...args], { cwd: scratch(t) });
      await until(() => store.program.stdout.includes('Ready to accept'));
      return store;
    },
    async client() {
      const client = createClient({ url, socket: { reconnectStrategy: false } }).on(
        'error',
        () => {},
      );
      t.teardown(() => client.isOpen && client.destroy());
      return client.connect();
    },
  };
  return store;
}

export const seesMembers = (members, count = members.length, timeoutMs = 10_000) =>
  until(async () => {
    const views = await Promise.all(members.map((member) => member.metrics()));
    return views.every((view) => view.pool_members === count);
  }, timeoutMs);

/** `start` is the helper that starts the binary. It must turn the monitor on. */
export async function startMember(t, settings, { start = startMonitored, ...options } = {}) {
  const route = `127.0.0.1:${await freePort()}`;
  const all = { bind_addr: route, pool_route: route, ...settings };
  const member = await start(t, all, options);
  const { metrics_bind_addr, dir } = member;
  const startAgain = () => startMember(t, { ...all, metrics_bind_addr }, { start, dir });
  return Object.assign(member, { startAgain });
}

export const poolSettings = ({ url }) => ({
  pool_url: url,
  pool_secret_hex: randomBytes(32).toString('hex'),
});

export async function startPool(t, count = 3, changes = {}, options = {}) {
  const store = await (await newStore(t)).start();
  const settings = { ...poolSettings(store), ...changes };
  const members = await Promise.all(
    Array.from({ length: count }, () => startMember(t, settings, options)),
  );
  await seesMembers(members);
  return { store, members, settings };
}

/** HAProxy with the configuration in the docs, and these members for its servers. */
export async function startBalancer(t, members, edit = (config) => config) {
  const port = await freePort();
  const path = join(scratch(t), 'haproxy.cfg');
  const servers = members.map(
    ({ route, url }, i) => `    server m${i} ${route} port ${new URL(url).port}\n`,
  );
  const config = /```haproxy\n(.+?)```/s
    .exec(readFileSync(inProject('docs/pool.md'), 'utf8'))[1]
    .replace(/bind \S+/, `bind 127.0.0.1:${port}`)
    .replace(/maxconn \d+/, 'maxconn 400')
    .replace(/^ +server .+\n/gm, '');
  writeFileSync(path, edit(config) + servers.join(''));
  launch(t, [findProgram('haproxy'), '-db', '-f', path]);
  const balancer = new Dialler(t, port);
  await until(() => balancer.discover('0'.repeat(34)).catch(() => false));
  return balancer;
}

/** Starts a store with these further arguments. */
export const startStore = async (t, ...args) =>
  (await newStore(t, (port) => ['--port', port, ...args])).start();

/** Starts a primary and its replica. `failOver` swaps their roles, and resolves to the new primary. */
export async function startReplicated(t) {
  const options = ['--masterauth', PASSWORD, '--repl-diskless-sync-delay', '0'];
  let primary = await startStore(t, ...options);
  let replica = await startStore(t, ...options, '--replicaof', '127.0.0.1', `${primary.port}`);
  async function failOver() {
    const client = await primary.client();
    await until(async () => (await client.info('replication')).includes('state=online'));
    await client.sendCommand(['FAILOVER']);
    await until(async () => /role:slave.+no-failover/s.test(await client.info('replication')));
    [primary, replica] = [replica, primary];
    return primary;
  }
  return { primary, failOver };
}

export const untilReady = (member, timeoutMs) =>
  until(async () => (await member.get('/readyz')).status === 200, timeoutMs, 20);

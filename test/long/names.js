// Slow names and distant servers, with the system's own resolver, in namespaces of this script's own.
import { execFileSync } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Presence } from 'nodera-rendezvous';
import { runBinary, scratch, startBinary } from '../support/binary.js';
import { fakeTracker } from '../support/fake-services.js';
import { enterOwnNetwork } from '../support/namespace.js';
import { newWorld } from '../support/peers.js';
import { poolSettings, seesMembers, startMember, startStore } from '../support/pool.js';
import { startWithPresence } from '../support/presence.js';
import { sleep, until } from '../support/wait.js';

enterOwnNetwork('test:names');
const TYPE_A = 1;
const ADDRESSES = {
  A: Buffer.of(127, 0, 0, 1),
  AAAA: Buffer.from('20010db8'.padEnd(31, '0') + '1', 'hex'),
};
const named = (name, route) => route.replace('127.0.0.1', `${name}.test`);
const childOf = (pid) => Number(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8'));
const isRunning = (pid) => existsSync(`/proc/${pid}/fd/0`);

/** Every name has 127.0.0.1 and an unreachable IPv6 address. `hung…` gets no answer, and `slow…` a late one. */
const dns = createSocket('udp4', async (query, { address, port }) => {
  const nameEnd = query.indexOf(0, 12) + 1;
  const name = query.toString('latin1', 13, nameEnd);
  if (name.startsWith('hung')) return;
  if (name.startsWith('slow')) await sleep(4500, undefined, { ref: false });
  const type = query.subarray(nameEnd, nameEnd + 2);
  const data = type.readUInt16BE() === TYPE_A ? ADDRESSES.A : ADDRESSES.AAAA;
  const header = [query.subarray(0, 2), Buffer.from('81800001000100000000', 'hex')];
  const answer = [
    Buffer.from('c00c', 'hex'),
    type,
    Buffer.from('00010000000000', 'hex'),
    Buffer.of(data.length),
    data,
  ];
  dns.send(Buffer.concat([...header, query.subarray(12, nameEnd + 4), ...answer]), port, address);
});
await once(dns.bind(53, '127.0.0.1').unref(), 'listening');
const resolvConf = join(scratch(t), 'resolv.conf');
writeFileSync(resolvConf, 'nameserver 127.0.0.1\noptions timeout:10 attempts:3\n');
execFileSync('mount', ['--bind', resolvConf, '/etc/resolv.conf']);

t.setTimeout(120_000);

t.test('names that hang hold up neither another tracker nor the exit', async (t) => {
  const tracker = await fakeTracker(t);
  const tracker_endpoints = ['hung1', 'hung2', 'hung3', 'quick'].map((name) =>
    named(name, tracker.route),
  );
  const daemon = await startBinary(t, { tracker_endpoints });
  t.match(await daemon.logged('listed by a tracker'), { tracker: /^quick/ });
  t.match(await daemon.logged('not answering'), { cause: /no address for hung/ });
  const helper = childOf(daemon.child.pid);
  t.ok(isRunning(helper));
  // The lookups have 25 s to go.
  t.equal(await Promise.race([daemon.stop(), sleep(5000, 'late', { ref: false })]), 0);
  await until(() => !isRunning(helper));
});

t.test('--healthcheck gives up on a name that hangs', async (t) => {
  const late = sleep(8000, 'late', { ref: false });
  t.match(await Promise.race([runBinary(t, ['--healthcheck', 'hung.test:1']), late]), {
    code: 1,
    stderr: /no address for hung\.test/,
  });
});

t.test('a store whose name takes 4.5 s to look up is reached', async (t) => {
  const settings = poolSettings({ url: named('slow', (await startStore(t)).url) });
  await t.resolves(
    seesMembers(await Promise.all([1, 2].map(() => startMember(t, settings))), 2, 20_000),
  );
});

t.test('a server that takes a second to connect to is reached', async (t) => {
  const daemon = await startWithPresence(t);
  const tracker = await fakeTracker(t);
  const store = await startStore(t);
  // The first SYN from each port is dropped, and the kernel sends it again a second later.
  execFileSync('nft', ['-f', '-'], {
    input: `table ip far {
    set seen { type inet_service; flags dynamic; }
    chain input {
      type filter hook input priority 0;
      tcp flags syn tcp sport @seen accept
      tcp flags syn add @seen { tcp sport } drop
    }
  }`,
  });
  const route = named('far', daemon.route);
  t.match(await runBinary(t, ['--healthcheck', route]), { code: 0 });
  t.match(await newWorld(t, route).peer().register(), /^127\.0\.0\.1:/);
  const presence = new Presence({ url: named('far', daemon.presenceUrl) });
  t.strictSame(await presence.lookUp(presence.publicKey), { status: 'missing' });
  const settings = poolSettings({ url: named('far', store.url) });
  const member = await startMember(t, {
    ...settings,
    tracker_endpoints: [named('far', tracker.route)],
  });
  await member.logged('listed by a tracker');
  await member.logged('store is up');
});

// Live circuits go on through each of these.
import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { encodePacket } from '#dist/wire/frame.js';
import {
  BINARY,
  descriptorsOf,
  execute,
  inProject,
  scratch,
  startBinary,
} from '../support/binary.js';
import { needs, unless } from '../support/needs.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { inParallel, sleep, until } from '../support/wait.js';
import { REQUEST } from '../support/wire.js';

const ns = newNamespace();

/** Opens a circuit, and gives a function that proves it still carries bytes both ways. */
async function liveCircuit(t, daemon) {
  const { host, caller } = await daemon.circuit();
  return async () => {
    const data = randomBytes(1000);
    caller.write(data);
    host.write(await host.read(1000));
    t.same(await caller.read(1000), data, 'the circuit goes on');
  };
}

t.test('running out of descriptors', needs('prlimit'), async (t) => {
  const daemon = await startBinary(t);
  const { pid } = daemon.child;
  const stillCarries = await liveCircuit(t, daemon);
  await execute('prlimit', [`--pid=${pid}`, `--nofile=${descriptorsOf(pid) + 5}`]);
  const crowd = await Promise.all(Array.from({ length: 50 }, () => daemon.reserve(ns, newId())));
  t.ok(
    crowd.some(({ grant }) => !grant),
    'some are turned away, and none is left hanging',
  );
  await stillCarries();
  for (const wire of crowd) wire.close();
  t.ok(await until(() => daemon.discover(ns)));
});

t.test('resets before the address can be read', async (t) => {
  const daemon = await startBinary(t);
  const stillCarries = await liveCircuit(t, daemon);
  daemon.child.kill('SIGSTOP');
  await inParallel(1, 50, async () => (await daemon.open()).socket.resetAndDestroy());
  daemon.child.kill('SIGCONT');
  await stillCarries();
  t.equal((await daemon.discover(ns)).type, 'peers');
  t.equal(daemon.logs().length, 1);
});

for (const [name, harm] of Object.entries({ closed: 'destroy', stalled: 'pause' })) {
  t.test(`a ${name} log pipe`, async (t) => {
    const daemon = await startBinary(t, {
      log_level: 'debug',
      per_ip_query_quota: 0,
      drain_grace_seconds: 1,
    });
    const stillCarries = await liveCircuit(t, daemon);
    const exit = new Promise((resolve) => daemon.child.on('exit', resolve));
    daemon.child.stderr[harm]();
    // Each of these is logged: over two megabytes in all.
    const wire = (await daemon.open()).write(...Array(25_000).fill(encodePacket(999, [], REQUEST)));
    for (let i = 0; i < 25_000; i++) await wire.frame();
    await stillCarries();
    daemon.hangUp();
    daemon.child.kill('SIGTERM');
    t.equal(await exit, 0);
    daemon.child.stderr.destroy();
  });
}

const canMount = spawnSync('unshare', ['-rm', 'mount', '-t', 'tmpfs', 'none', '/tmp']).status === 0;

t.test(
  'a full disk, then a read-only one',
  unless(canMount, 'needs a mount namespace'),
  async (t) => {
    const dir = scratch(t);
    mkdirSync(join(dir, 'state'));
    const onSmallDisk = 'mount -t tmpfs -o size=64k none state && exec "$@"';
    const command = ['unshare', '-rm', 'sh', '-c', onSmallDisk, '-', BINARY];
    const daemon = await startBinary(t, { identity_file: 'state/id.bin' }, { dir, command });
    const { pid } = daemon.child;
    const state = `/proc/${pid}/cwd/state`;
    const stillCarries = await liveCircuit(t, daemon);
    t.throws(() => writeFileSync(`${state}/filler`, Buffer.alloc(65_536)), { code: 'ENOSPC' });
    await stillCarries();
    await daemon.logged('ENOSPC');
    rmSync(`${state}/filler`);
    await daemon.logged('saved again');
    const [savedBytes] = Object.values(JSON.parse(readFileSync(`${state}/id.usage.json`)).months);
    t.ok(savedBytes >= 2000);

    const remount = ['mount', '-o', 'remount,bind,ro', join(dir, 'state')];
    t.has(
      await execute('nsenter', [`-t${pid}`, '-U', '-m', '--preserve-credentials', ...remount]),
      { code: 0 },
    );
    await stillCarries();
    await daemon.logged('EROFS');
    await stillCarries();
    daemon.hangUp();
    t.equal(await daemon.stop(), 0);
  },
);

t.test('the wall clock stepping either way', async (t) => {
  const command = [process.execPath, '--import', inProject('test/support/step-clock.js'), BINARY];
  const daemon = await startBinary(t, {}, { command });
  const stillCarries = await liveCircuit(t, daemon);
  const peer = newSigner();
  await daemon.register(signedPeer(peer, ns));
  const holder = await daemon.reserve(ns, peer.id);
  for (const sign of [1, -1]) {
    daemon.child.kill('SIGUSR2');
    await sleep(1100);
    const { expiresAtMs } = (await daemon.reserve(ns, newId())).grant;
    t.ok(sign * (expiresAtMs - Date.now()) > 1e10, 'its clock did move');
    await stillCarries();
    t.equal((await daemon.discover(ns)).records.length, 1);
  }
  await daemon.dial(ns, peer.id);
  t.equal((await holder.next()).type, 'incoming');
});

t.test('a reset right behind data is an error, not a close in order', async (t) => {
  const daemon = await startBinary(t);
  const { host, caller } = await daemon.circuit();
  daemon.child.kill('SIGSTOP');
  await sleep(50);
  await new Promise((resolve) => caller.socket.write('only the start', resolve));
  caller.socket.resetAndDestroy();
  await sleep(50);
  daemon.child.kill('SIGCONT');
  await host.rest();
  host.socket.end();
  t.equal((await daemon.logged('circuit ended')).reason, 'error');
});

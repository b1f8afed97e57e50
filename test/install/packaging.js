// Needs the npm registry and a git checkout, so it is not part of `npm test`.
import { copyFileSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { newAccount } from '../nodus/support/peers.js';
import { startNodus } from '../nodus/support/relay.js';
import { execute, inProject, scratch, startBinary } from '../support/binary.js';

const project = inProject('');

async function npm(cwd, ...args) {
  const { code, stderr } = await execute('npm', args, { cwd, timeout: 500_000 });
  if (code !== 0) throw new Error(`npm ${args.join(' ')}: ${stderr}`);
}

async function relaysOnceInstalled(t, source) {
  const cwd = scratch(t);
  writeFileSync(join(cwd, 'package.json'), '{"type":"module"}');
  await npm(cwd, 'install', source);
  const command = [join(cwd, 'node_modules/.bin/nodera-rendezvous')];
  const daemon = await startBinary(t, { metrics_bind_addr: '127.0.0.1:0' }, { command });
  copyFileSync(inProject('examples/two-peers.js'), join(cwd, 'example.js'));
  const example = await execute(process.execPath, ['example.js', daemon.route], { cwd });
  t.match(example, { code: 0, stdout: 'hello through the relay' });
  t.ok(existsSync(join(cwd, 'node_modules/nodera-rendezvous/dist/client/index.d.ts')));

  const nodus = await startNodus(t, {}, { command: [join(cwd, 'node_modules/.bin/nodus-relay')] });
  const { device, node } = await newAccount(nodus);
  const shard = await device.buffer(await device.addFile(), node);
  t.strictSame(await node.store(await node.socket.next('pending_notify')), shard.bytes);
}

t.setTimeout(900_000);

t.test('from npm pack', { timeout: 600_000 }, async (t) => {
  const dir = scratch(t);
  await npm(project, 'pack', '--pack-destination', dir);
  await relaysOnceInstalled(t, join(dir, readdirSync(dir)[0]));
});

t.test(
  'where libsql has no build, the daemon runs and nodus-relay says why it cannot',
  { timeout: 600_000 },
  async (t) => {
    const cwd = scratch(t);
    await npm(project, 'pack', '--pack-destination', cwd);
    const [tarball] = readdirSync(cwd);
    writeFileSync(join(cwd, 'package.json'), '{}');
    await npm(cwd, 'install', '--os=freebsd', '--cpu=riscv64', `./${tarball}`);
    await t.resolves(
      startBinary(t, {}, { command: [join(cwd, 'node_modules/.bin/nodera-rendezvous')] }),
    );
    const nodus = await execute('node_modules/.bin/nodus-relay', ['--bind', '127.0.0.1:0'], {
      cwd,
    });
    t.match(nodus, { code: 1, stderr: 'libsql, is not installed' });
  },
);

t.test('from a git URL', { timeout: 600_000 }, (t) =>
  relaysOnceInstalled(t, `git+file://${project}`),
);

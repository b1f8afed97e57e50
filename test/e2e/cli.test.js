import { readFileSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Identity } from 'nodera-rendezvous';
import { SCHEMA } from '#dist/daemon/settings.js';
import {
  BINARY,
  execute,
  inProject,
  launch,
  runBinary,
  scratch,
  startBinary,
  writeConfig,
} from '../support/binary.js';
import { newId, newNamespace } from '../support/records.js';
import { sleep, until } from '../support/wait.js';
import { fakeService } from '../support/wire.js';

t.test('--version, --print-env and --help', async (t) => {
  const { version } = JSON.parse(readFileSync(inProject('package.json')));
  t.equal((await runBinary(t, ['-V'])).stdout, `nodera-rendezvous ${version}\n`);
  const secretFiles = ['reservation_hmac_key_hex_file', 'pool_url_file', 'pool_secret_hex_file'];
  const names = [...Object.keys(SCHEMA.table), ...secretFiles]
    .map((key) => `NODERA_RENDEZVOUS_${key.toUpperCase()}\n`)
    .sort();
  t.equal((await runBinary(t, ['--print-env'])).stdout, names.join(''));
  t.match(await runBinary(t, ['--help']), { code: 0, stdout: /--healthcheck <route>.*SIGTERM/s });
  t.match(await runBinary(t, ['--confg']), { code: 1, stderr: 'Did you mean --config' });
});

t.test('--healthcheck reads no settings, writes no file, and gives the cause', async (t) => {
  const daemon = await startBinary(t);
  const cwd = scratch(t);
  const check = (route) =>
    execute(BINARY, ['--healthcheck', route, '--config', 'none'], {
      cwd,
      env: { NODERA_RENDEZVOUS_X: '1' },
    });
  t.equal((await check(daemon.route)).code, 0);
  t.strictSame(readdirSync(cwd), []);
  const causes = {
    ECONNREFUSED: '127.0.0.1:1',
    'is not host': 'relay:port',
    'closed without an answer': await fakeService(t, (wire) => wire.close()),
    'in another protocol': await fakeService(t, (wire) => wire.write('HTTP/1.1 400 Bad Request')),
    'connected, but no answer': await fakeService(t, () => {}),
  };
  for (const [stderr, route] of Object.entries(causes))
    t.match(await check(route), { code: 1, stderr });
});

t.test('a start that cannot work says why, without a stack', async (t) => {
  const daemon = await startBinary(t);
  const dir = scratch(t);
  const identity_file = join(dir, 'id.bin');
  writeFileSync(identity_file, 'short');
  const cases = {
    'bind_addr (--bind): cannot listen': ['--bind', daemon.route],
    'none.toml: cannot be read': ['--config', 'none.toml'],
    'an identity is 49 bytes, and this is 5': ['--config', writeConfig(dir, { identity_file })],
  };
  for (const [stderr, args] of Object.entries(cases)) {
    const result = await runBinary(t, args);
    t.match(result, { code: 1, stdout: /^$/, stderr });
    t.notMatch(result.stderr, /\n\s+at /);
  }
});

t.test('an identity with a changed bit is refused, and left as it is', async (t) => {
  const dir = scratch(t);
  const identity_file = join(dir, 'id.bin');
  const stored = Identity.generate().toBytes();
  stored[40] ^= 1;
  writeFileSync(identity_file, stored);
  const start = await runBinary(t, ['--config', writeConfig(dir, { identity_file })]);
  t.match(start, { code: 1, stderr: /is damaged.*Restore it/ });
  const invites = await runBinary(t, ['invite', 'list', '--key', identity_file]);
  t.match(invites, { code: 1, stderr: 'is damaged: restore it' });
  t.same(readFileSync(identity_file), stored);
});

t.test('the identity is made private, in a new directory too, and SIGINT drains', async (t) => {
  const daemon = await startBinary(t, { identity_file: 'state/id.bin' });
  t.equal(statSync(join(daemon.dir, 'state/id.bin')).mode & 0o777, 0o600);
  const host = await daemon.reserve(newNamespace(), newId());
  t.equal(await daemon.stop('SIGINT'), 0);
  t.equal((await host.next()).type, 'drainNotice');
});

t.test("the README's quick start: npm start, then the example", async (t) => {
  const env = {
    NODERA_RENDEZVOUS_BIND_ADDR: '127.0.0.1:0',
    NODERA_RENDEZVOUS_IDENTITY_FILE: join(scratch(t), 'id.bin'),
  };
  const npm = launch(t, ['npm', 'start'], { cwd: inProject(''), env });
  const [, route] = await until(() => /listening on (\S+)\n/.exec(npm.stdout));
  const example = await execute(process.execPath, [inProject('examples/two-peers.js'), route]);
  t.match(example, { code: 0, stdout: 'the host echoed: hello through the relay\n' });
  t.match(readFileSync(inProject('README.md'), 'utf8'), example.stdout.trim());
  t.equal(await npm.stop(), 0);
});

t.test('a drain waits for a slow reader to get the last bytes of its circuit', async (t) => {
  const daemon = await startBinary(t, { reservation_max_bytes: 1_000_000 });
  const { host, caller } = await daemon.circuit();
  host.socket.pause();
  daemon.child.kill('SIGTERM');
  caller.write(Buffer.alloc(1_000_000));
  await daemon.logged('byte-limit');
  await sleep(300);
  host.write('this would meet a reset, had the daemon gone');
  await sleep(50);
  host.socket.resume();
  t.equal((await host.rest()).length, 1_000_000);
});

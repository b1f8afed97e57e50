// Every run here is a dry run. test/install/systemd.js makes the real ones, in a container.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { execute, inProject, runBinary, scratch } from '../support/binary.js';
import { unless } from '../support/needs.js';

const CONFIG = '/etc/nodera-rendezvous.toml';
const onFreshHost = unless(!existsSync(CONFIG), 'needs a host with no relay installed');
const dryInstall = (t, ...flags) => runBinary(t, ['install', '--dry-run', ...flags]);

t.test('--help has examples', async (t) => {
  t.match(await runBinary(t, ['install', '--help']), { code: 0, stdout: /Examples.*400GB/s });
  t.match(await runBinary(t, ['uninstall', '--help']), { code: 0, stdout: /Examples.*--purge/s });
});

t.test('a bad flag is refused with its cause, before any step', async (t) => {
  const cases = {
    '--budget has a comma': ['--budget', '1,500GB'],
    '--budget must be a whole number': ['--budget', '1GB"\nlog_level = "debug'],
    'is only 400 bytes': ['--budget', '400'],
    '--route must be host:port': ['--budget', '0', '--route', 'relay.example.org'],
    'too many arguments': ['--budget', '400', 'GB'],
  };
  for (const [stderr, flags] of Object.entries(cases))
    t.match(await dryInstall(t, ...flags), { code: 1, stdout: /^$/, stderr }, stderr);
});

t.test('a first install asks for a budget', onFreshHost, async (t) => {
  t.match(await dryInstall(t), { code: 1, stderr: /needs --budget.*90%.*--budget 0/ });
});

t.test('the config follows the route', onFreshHost, async (t) => {
  const cases = {
    'relay.example.org:4000': /bind_addr = "0.0.0.0:4000".*metrics_bind_addr = "127.0.0.1:9601"/s,
    'tcp://[2001:db8::1]:25601': 'bind_addr = "[::]:25601"',
    'relay.example.org:9601': 'metrics_bind_addr = "127.0.0.1:9600"',
    'relay.example.org:443': 'allows a port below 1024',
  };
  for (const [route, stdout] of Object.entries(cases))
    t.match(await dryInstall(t, '--budget', '0', '--route', route), { code: 0, stdout }, route);
});

t.test('only the single file can be installed, and it needs no other', onFreshHost, async (t) => {
  const refusal = 'only the single file can be installed';
  t.match((await dryInstall(t, '--budget', '400GB')).stdout, refusal);

  const cwd = scratch(t);
  await execute(process.execPath, [inProject('scripts/release.js')], { cwd });
  const file = join(cwd, 'release/nodera-rendezvous-latest.mjs');
  const run = await execute(process.execPath, [file, 'install', '--dry-run', '--budget', '400GB']);
  t.match(run, { code: 0, stdout: /changes nothing.*monthly_bytes = "400GB".*Probe it/s });
  t.notMatch(run.stdout, refusal);
  t.notOk(existsSync(CONFIG));
});

t.test('uninstall finds nothing to remove on a fresh host', onFreshHost, async (t) => {
  for (const flags of [[], ['--purge']]) {
    const run = await runBinary(t, ['uninstall', '--dry-run', ...flags]);
    t.match(run, { code: 0, stdout: 'There is nothing to remove' });
  }
});

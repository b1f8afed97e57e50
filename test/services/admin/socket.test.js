import {
  appendFileSync,
  chownSync,
  existsSync,
  readFileSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import t from 'tap';
import { admin, adminJson, register } from '../../support/admin.js';
import { BINARY, execute, runBinary, scratch, startBinary } from '../../support/binary.js';
import { unless } from '../../support/needs.js';

const asRoot = unless(process.getuid() === 0, 'needs root');
const SOCKET = 'nodera-rendezvous-identity.admin.sock';

t.test('the socket is private, survives nonsense, and goes with its daemon', async (t) => {
  const daemon = await startBinary(t);
  const path = join(daemon.dir, SOCKET);
  t.equal(statSync(path).mode & 0o777, 0o600);
  for (const request of ['', 'null', '{"verb":"toString"}', '{"verb":"ban","target":7}'])
    t.type((await json(connect(path).end(request))).error, 'string');
  await t.rejects(json(connect(path).end('x'.repeat(5000))));

  await daemon.stop('SIGKILL');
  t.match(await admin(daemon, 'status'), { code: 1, stderr: `no daemon was found at ${path}` });
  const again = await startBinary(t, {}, { dir: daemon.dir });
  t.match(await adminJson(again, 'status'), { state: 'serving' });
  await again.stop();
  t.notOk(existsSync(path));
});

t.test(
  'the daemon is found through a long path, and a file that has since been broken',
  async (t) => {
    const state_dir = join(scratch(t), 'long'.repeat(40));
    const daemon = await startBinary(t, { state_dir, identity_file: 'keys/mine.key' });
    t.ok(existsSync(join(state_dir, 'mine.admin.sock')));
    const lines = readFileSync(daemon.config, 'utf8').split('\n').reverse();
    writeFileSync(daemon.config, `\ufeff${lines.join('  # note\r\n  ')}`);
    appendFileSync(daemon.config, '\nno_such_key = [');

    const config = ['--config', daemon.config];
    for (const args of [
      [...config, 'admin', 'bans'],
      ['admin', ...config, 'bans'],
    ])
      t.match(await runBinary(t, args), { code: 0, stdout: 'Nobody is banned' });
    const env = {
      NODERA_RENDEZVOUS_STATE_DIR: state_dir,
      NODERA_RENDEZVOUS_IDENTITY_FILE: 'mine.key',
    };
    t.match(await runBinary(t, ['admin', 'bans'], env), { code: 0 });
    t.match(await runBinary(t, ['admin', 'bans', '--config', 'absent.toml']), {
      code: 1,
      stderr: 'cannot read absent.toml',
    });
  },
);

t.test("another user's socket is asked only if a full path names it", asRoot, async (t) => {
  const daemon = await startBinary(t);
  chownSync(join(daemon.dir, SOCKET), 54321, 54321);
  t.match(await admin(daemon, 'bans'), { code: 1, stdout: /^$/, stderr: "is another user's" });
  const env = { NODERA_RENDEZVOUS_STATE_DIR: daemon.dir };
  t.match(await runBinary(t, ['admin', 'bans', '--config', daemon.config], env), { code: 0 });
});

t.test('where the socket cannot be made, the daemon warns and serves', async (t) => {
  const daemon = await startBinary(t, { identity_file: `${'long'.repeat(40)}.bin` });
  t.match(await daemon.logged('no-admin-socket'), { level: 40, cause: 'too long a path' });
  t.equal(await register(daemon), 'admitted');
  t.match(await admin(daemon, 'status'), { code: 1, stderr: 'too long a path' });
});

t.test('the help has examples', async (t) => {
  for (const args of [['admin'], ['admin', 'ban']])
    t.match((await execute(BINARY, [...args, '--help'])).stdout, /Examples:.*admin ban 203/s);
});

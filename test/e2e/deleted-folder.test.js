import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { BINARY, execute, inProject, scratch, startBinary } from '../support/binary.js';

function inDeletedFolder(t, ...command) {
  const cwd = mkdtempSync(join(scratch(t), 'gone-'));
  const script = 'rmdir "$PWD" && exec "$@"';
  return execute('sh', ['-c', script, 'sh', ...command], { cwd, timeout: 20_000 });
}

t.test('admin finds the daemon without a working folder', async (t) => {
  const daemon = await startBinary(t, { state_dir: scratch(t) });
  const run = await inDeletedFolder(t, BINARY, 'admin', 'bans', '--config', daemon.config);
  t.match(run, { code: 0, stdout: 'Nobody is banned' });
});

t.test('a command that needs the working folder says that it is deleted', async (t) => {
  const commands = [
    [BINARY, '--bind', '127.0.0.1:0'],
    [BINARY, 'share', '8080', '--relay', '127.0.0.1:1', '--key', './keys/share.json'],
    [inProject('bin/nodus-relay'), '--bind', '127.0.0.1:0'],
  ];
  for (const command of commands) {
    const run = await inDeletedFolder(t, ...command);
    t.match(run, { code: 1, stderr: /^.*the working folder has been deleted.*\n$/ }, command[1]);
  }
});

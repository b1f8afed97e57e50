// Boots systemd in a throwaway copy of the Debian root, with no network but its own loopback.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execute } from '../support/binary.js';
import { sleep, until } from '../support/wait.js';
import { debianRoot } from './debian-root.js';

const PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

function readProc(path) {
  try {
    return readFileSync(`/proc/${path}`, 'utf8').trim();
  } catch {
    return '';
  }
}

/** Until a child of systemd-nspawn has become systemd, it may still see this machine's files. */
const initOf = (pid) =>
  readProc(`${pid}/task/${pid}/children`)
    .split(' ')
    .find((child) => readProc(`${child}/comm`) === 'systemd');

/** `files` is a folder that the container sees, read-only, as /mnt. Node is in /usr/bin. */
export async function bootContainer(t, files) {
  const source = await debianRoot();
  const dir = mkdtempSync(join(tmpdir(), 'nodera-container-'));
  const root = join(dir, 'root');
  let stop;
  t.teardown(async () => {
    await stop?.();
    rmSync(dir, { recursive: true, force: true });
  });
  const copied = await execute('cp', ['-a', source, root]);
  if (copied.code !== 0) throw new Error(copied.stderr);
  copyFileSync(process.execPath, join(root, 'usr/bin/node'));

  const options = [
    ...['--boot', '--directory', root, '--machine', `nodera-test-${process.pid}`],
    ...['--private-network', '--bind-ro', `${files}:/mnt`, '--console=read-only'],
    ...['--register=no', '--link-journal=no'],
    // Without systemd on this machine, nothing can make a unit for the container.
    ...(existsSync('/run/systemd/system') ? [] : ['--keep-unit']),
  ];
  const nspawn = spawn('systemd-nspawn', options, { stdio: ['ignore', 'pipe', 'pipe'] });
  let printed = '';
  for (const output of [nspawn.stdout, nspawn.stderr]) output.on('data', (d) => (printed += d));
  const closed = once(nspawn, 'close');
  stop = async () => {
    // The first signal asks for a shutdown, and a second ends the container at once.
    nspawn.kill();
    await Promise.race([closed, sleep(20_000, 0, { ref: false })]);
    nspawn.kill();
    await closed;
  };
  const init = await until(() => {
    if (nspawn.exitCode !== null) throw new Error(`the container did not boot: ${printed}`);
    return initOf(nspawn.pid);
  }, 60_000);

  /** Runs a shell script as root, in `/`, and resolves to its code and output. */
  const attempt = (script) =>
    execute('nsenter', [
      ...['--target', init, '--all', 'env', '-i', `PATH=${PATH}`],
      ...['sh', '-ec', script],
    ]);

  /** Like `attempt`, but a failure throws, and the result is what was printed. */
  async function sh(script) {
    const { code, stdout, stderr } = await attempt(script);
    if (code !== 0) throw new Error(`${script}\nended with ${code}: ${stdout}${stderr}`);
    return stdout.trim();
  }

  const state = async () => (await attempt('systemctl is-system-running')).stdout;
  await until(async () => /running|degraded/.test(await state()), 60_000, 200);
  return { attempt, sh };
}

// Makes a minimal Debian root for the tests that need a container. Needs root and debootstrap.
import { existsSync, readFileSync } from 'node:fs';
import { chmod, lstat, mkdir, mkdtemp, rename } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execute } from '../support/binary.js';

/** procps has /bin/kill, which the unit reloads with. */
const PACKAGES = ['systemd', 'dbus', 'procps'];

async function run(command, ...args) {
  const { code, stdout, stderr } = await execute(command, args, { timeout: 600_000 });
  if (code !== 0) throw new Error(`${command} ended with ${code}: ${stdout.slice(-1000)}${stderr}`);
  return stdout;
}

async function mirrorOf(suite) {
  const format = ['--no-release-info', '--format', '$(RELEASE) $(REPO_URI)'];
  const sources = await run('apt-get', 'indextargets', ...format);
  const mirror = new RegExp(`^${suite} (https?://\\S+)`, 'm').exec(sources)?.[1];
  if (!mirror) throw new Error(`apt's sources name no mirror for ${suite}`);
  return mirror;
}

/** The cache has a name that anyone can guess, and what is in it is run as root. */
async function ownFolder(path) {
  await mkdir(path, { recursive: true, mode: 0o700 });
  if ((await lstat(path)).uid !== process.getuid()) throw new Error(`${path} is another user's`);
  return path;
}

/**
 * Resolves to the path of the root. It is this machine's release of Debian, so this machine's Node
 * runs in it. It is cached: copy or overlay it, and never change it.
 */
export async function debianRoot() {
  const suite = /^VERSION_CODENAME=(\w+)/m.exec(readFileSync('/etc/os-release', 'utf8'))?.[1];
  const cache = await ownFolder(join(tmpdir(), 'nodera-debian-roots'));
  const root = join(cache, [suite, ...PACKAGES].join('-'));
  if (existsSync(root)) return root;

  const aside = await mkdtemp(`${root}.`);
  try {
    await chmod(aside, 0o755);
    const options = ['--variant=minbase', `--include=${PACKAGES.join(',')}`];
    // In a mount namespace of its own, a run that is cut short leaves nothing mounted.
    await run('unshare', '--mount', 'debootstrap', ...options, suite, aside, await mirrorOf(suite));
    await run('find', join(aside, 'var/cache/apt/archives'), '-name', '*.deb', '-delete');
    await rename(aside, root).catch((error) => {
      // Another caller may have finished first, and its root is as good.
      if (!existsSync(root)) throw error;
    });
  } finally {
    await run('rm', '-rf', '--one-file-system', aside);
  }
  return root;
}

// Builds the single files that the systemd test installs.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execute, inProject, scratch } from '../support/binary.js';

/** A release that had no `install`, so that its operators followed its guide by hand. */
const EARLIER_COMMIT = 'b5e567c';

async function run(cwd, command, ...args) {
  const { code, stderr } = await execute(command, args, { cwd });
  if (code !== 0) throw new Error(`${command} ${args.join(' ')}: ${stderr}`);
}

async function buildEarlier(dir) {
  const archive = `${dir}.tar`;
  await run(inProject(''), 'git', 'archive', '--output', archive, EARLIER_COMMIT).catch((cause) => {
    throw new Error(`this test needs commit ${EARLIER_COMMIT}: fetch the whole history`, { cause });
  });
  mkdirSync(dir);
  await run(dir, 'tar', '-xf', archive);
  symlinkSync(inProject('node_modules'), join(dir, 'node_modules'));
  await run(dir, process.execPath, 'scripts/release.js');
  const guide = readFileSync(join(dir, 'SELF-HOSTING.md'), 'utf8');
  const blocks = [...guide.matchAll(/^```sh\n(.*?)^```/gms)].map(([, commands]) => commands);
  writeFileSync(join(dir, 'guide.sh'), blocks.slice(1, 4).join(''));
}

/** Resolves to a folder that holds `release/`, built from this tree. */
export async function buildRelease(t) {
  const dir = join(scratch(t), 'files');
  mkdirSync(dir);
  await run(dir, process.execPath, inProject('scripts/release.js'));
  await run(dir, 'chmod', '-R', 'a+rX', '.');
  return dir;
}

/** The folder also holds `earlier/`: that release's tree, its `release/`, and steps 2 to 4 of its guide as `guide.sh`. */
export async function buildReleases(t) {
  const dir = await buildRelease(t);
  await buildEarlier(join(dir, 'earlier'));
  await run(dir, 'chmod', '-R', 'a+rX', 'earlier');
  return dir;
}

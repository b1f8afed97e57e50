import { cpSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { execute, inProject, scratch } from '../support/binary.js';
import { needs } from '../support/needs.js';

/** A project at version 3.1.0, with the real release script and a program that prints its commit. */
function newProject(t, changelog) {
  const cwd = scratch(t);
  cpSync(inProject('scripts/release.js'), join(cwd, 'scripts/release.js'));
  for (const name of ['node_modules', 'systemd', 'nodera-rendezvous.toml.example'])
    symlinkSync(inProject(name), join(cwd, name));
  mkdirSync(join(cwd, 'src/cli'), { recursive: true });
  writeFileSync(join(cwd, 'src/cli/main.ts'), 'console.log(BUILD_COMMIT);');
  writeFileSync(join(cwd, 'package.json'), '{ "type": "module", "version": "3.1.0" }');
  writeFileSync(join(cwd, 'CHANGELOG.md'), changelog);
  const node = (file) => execute(process.execPath, [file], { cwd });
  return { cwd, node, release: () => node('scripts/release.js') };
}

t.test('a number that is not open in the changelog is refused', async (t) => {
  const cases = {
    '## 3.1.0\n': 'has closed 3.1.0',
    '## 3.1.0 (open)\n\n## 3.1.0\n': 'has closed 3.1.0',
    '## 3.2.0 (open)\n': 'must be "## 3.1.0 (open)"',
  };
  for (const [changelog, stderr] of Object.entries(cases)) {
    const { cwd, release } = newProject(t, changelog);
    t.match(await release(), { code: 1, stderr });
    t.notOk(existsSync(join(cwd, 'release')));
  }
});

t.test('the open number is built, with its commit if it has one', needs('git'), async (t) => {
  const { cwd, node, release } = newProject(t, '## 3.1.0 (open)\n\n## 3.0.0\n');
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.org'];
  const git = (...args) => execute('git', [...author, ...args], { cwd });
  async function builtCommit() {
    await release();
    return (await node('release/nodera-rendezvous-latest.mjs')).stdout;
  }
  t.equal(await builtCommit(), 'undefined\n');
  await git('init');
  await git('commit', '--allow-empty', '--no-gpg-sign', '--message', 'First');
  t.equal(await builtCommit(), (await git('rev-parse', '--short', 'HEAD')).stdout);
});

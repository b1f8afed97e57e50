// Builds the single-file daemon and a signed manifest:
//   npm run release -- [--channel latest] [--key release-key.pem] [--out release]
import { spawnSync } from 'node:child_process';
import {
  createHash,
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  sign,
} from 'node:crypto';
import { existsSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Command } from 'commander';
import { build } from 'esbuild';

const DEFAULT_KEY = 'release-key.pem';
const EMBEDDED_PATHS = [
  'systemd/nodera-rendezvous.service',
  'systemd/low-port.conf',
  'systemd/tls.conf',
  'systemd/nodera-rendezvous-tls.service',
  'systemd/nodera-rendezvous-tls.sh',
  'nodera-rendezvous.toml.example',
];
const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const readText = (path) => readFileSync(inProject(path), 'utf8');

const program = new Command('npm run release --')
  .option('--channel <name>', 'the release channel', 'latest')
  .option(
    '--key <file>',
    `the Ed25519 private key, as PEM (default: ${DEFAULT_KEY}, made if absent)`,
  )
  .option('--out <directory>', 'where the files go', 'release')
  .parse();
const { channel, key: keyFile = DEFAULT_KEY, out } = program.opts();
if (!/^[\w.-]+$/.test(channel))
  program.error('a channel holds only letters, digits, ".", "-" and "_"');

// Self-update and operators tell releases apart by their number, so none may be used twice.
const { version } = JSON.parse(readText('package.json'));
const headings = readText('CHANGELOG.md').match(/^## .*\S/gm) ?? [];
const openHeading = `## ${version} (open)`;
if (headings.some((heading) => heading.split(' ')[1] === version && heading !== openHeading))
  program.error(
    `CHANGELOG.md has closed ${version}: raise the version, as docs/releases.md describes`,
  );
if (headings[0] !== openHeading)
  program.error(`the first section of CHANGELOG.md must be "${openHeading}"`);

if (!existsSync(keyFile)) {
  if (keyFile !== DEFAULT_KEY) program.error(`there is no key at ${keyFile}`);
  const pem = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' });
  writeFileSync(keyFile, pem, { mode: 0o600 });
  console.log(
    `Made the signing key ${keyFile}. Keep it secret and safe: updates need this same key.`,
  );
}
const key = createPrivateKey(readFileSync(keyFile));
if (key.asymmetricKeyType !== 'ed25519') program.error(`${keyFile} is not an Ed25519 key`);

// `install` writes these, and the single file travels alone.
const embedded = Object.fromEntries(EMBEDDED_PATHS.map((path) => [path, readText(path)]));

// Naming the folder keeps git from answering for another repository that this tree was unpacked in.
const git = spawnSync('git', ['--git-dir', inProject('.git'), 'rev-parse', '--short', 'HEAD']);
const commit = git.status === 0 ? String(git.stdout).trim() : undefined;

// esbuild would move these imports to the top of the file, and every start would load them.
const lazyBuiltIns = {
  name: 'lazy built-ins',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:(tls|https?)$/ }, ({ path, kind }) =>
      kind === 'import-statement' ? { path, namespace: 'lazy' } : undefined,
    );
    onLoad({ filter: /^/, namespace: 'lazy' }, ({ path }) => ({
      contents: `module.exports = require('${path}');`,
    }));
  },
};

await build({
  entryPoints: [inProject('src/cli/main.ts')],
  outfile: join(out, `nodera-rendezvous-${channel}.mjs`),
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node20.19',
  plugins: [lazyBuiltIns],
  define: {
    IS_BUNDLE: 'true',
    EMBEDDED_FILES: JSON.stringify(embedded),
    BUILD_COMMIT: JSON.stringify(commit) ?? 'undefined',
  },
  banner: {
    // The CommonJS libraries inside still require Node's own modules.
    js: `#!/usr/bin/env node
import { createRequire as bundleRequire } from 'node:module';
const require = bundleRequire(import.meta.url);`,
  },
});

// Other channels in the same directory stay listed.
const manifest = readdirSync(out)
  .filter((name) => /^nodera-rendezvous-.+\.mjs$/.test(name))
  .map(
    (name) =>
      `${createHash('sha256')
        .update(readFileSync(join(out, name)))
        .digest('hex')}  ${name}\n`,
  )
  .join('');
writeFileSync(join(out, 'SHA256SUMS'), manifest);
writeFileSync(join(out, 'SHA256SUMS.sig'), sign(null, Buffer.from(manifest), key));

const publicKey = createPublicKey(key).export({ type: 'spki', format: 'der' }).toString('hex', 12);
console.log(`${manifest}update_release_public_key = "${publicKey}"`);

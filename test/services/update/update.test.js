import { createHash, sign } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import t from 'tap';
import { VERSION } from '#dist/version.js';
import {
  BINARY,
  execute,
  inProject,
  runBinary,
  scratch,
  startBinary,
  writeConfig,
} from '../../support/binary.js';
import { selfSigned } from '../../support/certificate.js';
import { needs } from '../../support/needs.js';
import { newId, newNamespace } from '../../support/records.js';
import { sleep, until } from '../../support/wait.js';

const ASSET = 'nodera-rendezvous-stable.mjs';
const cwd = scratch(t);
const built = await execute(
  process.execPath,
  [inProject('scripts/release.js'), '--channel', 'stable'],
  { cwd },
);
const made = (name) => readFileSync(join(cwd, name));
const current = made(`release/${ASSET}`).toString();
const versioned = (version) => current.replace(`VERSION = "${VERSION}"`, `VERSION = "${version}"`);
const UPDATING = {
  update_channel: 'stable',
  update_release_public_key: /"(\w{64})"/.exec(built.stdout)[1].toUpperCase(),
  update_check_interval_seconds: 1,
  update_feed_base_url: 'https://127.0.0.1:1',
  tracker_endpoints: ['127.0.0.1:1'],
};

function release(content) {
  const manifest = Buffer.from(`${createHash('sha256').update(content).digest('hex')}  ${ASSET}\n`);
  const signature = sign(null, manifest, made('release-key.pem'));
  return { [ASSET]: content, SHA256SUMS: manifest, 'SHA256SUMS.sig': signature };
}

/** A real HTTPS server, and the single-file daemon following it. A file may be a handler. */
async function setUp(t) {
  const { cert, key } = await selfSigned(scratch(t));
  const feed = { files: release(current), asked: [] };
  const server = createServer(
    { key: readFileSync(key), cert: readFileSync(cert) },
    (request, response) => {
      const name = request.url.replace('/feed/', '');
      const file = feed.files[name];
      feed.asked.push(name);
      if (typeof file === 'function') file(response);
      else response.writeHead(file ? 200 : 404).end(file);
    },
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());

  const home = join(scratch(t), 'opt');
  const file = join(home, 'relay.mjs');
  mkdirSync(home);
  writeFileSync(file, current, { mode: 0o755 });
  const update_feed_base_url = `https://127.0.0.1:${server.address().port}/feed`;
  const options = { command: [file], env: { NODE_EXTRA_CA_CERTS: cert } };
  const daemon = await startBinary(t, { ...UPDATING, update_feed_base_url }, options);
  return { feed, daemon, home, file };
}

const redirect = (location) => (response) => response.writeHead(302, { location }).end();

t.test('a release is one file that relays by itself, and a signed manifest', async (t) => {
  const { SHA256SUMS, 'SHA256SUMS.sig': signature } = release(current);
  t.same([made('release/SHA256SUMS'), made('release/SHA256SUMS.sig')], [SHA256SUMS, signature]);
  const command = [process.execPath, join(cwd, 'release', ASSET)];
  const daemon = await startBinary(
    t,
    {
      metrics_bind_addr: '127.0.0.1:0',
      presence_bind_addr: '127.0.0.1:0',
      pool_url: 'redis://127.0.0.1:1',
      pool_secret_hex: '00'.repeat(16),
      pool_route: 'member:1',
    },
    { command },
  );
  t.equal((await execute(command[0], [command[1], '--probe', daemon.route])).code, 0);
});

t.test('a good release: drain, swap, exit 75', needs('openssl'), async (t) => {
  const { feed, daemon, file, home } = await setUp(t);
  const holder = await daemon.reserve(newNamespace(), newId());
  const { host, caller } = await daemon.circuit();
  await until(() => feed.asked.length >= 4);
  t.notOk(feed.asked.includes(ASSET), 'the running release is not fetched');

  const next = release(versioned('10.0.0'));
  feed.files = { ...next, [ASSET]: redirect('moved'), moved: next[ASSET] };
  t.match(await holder.next(), { type: 'drainNotice', reason: 'update' });
  t.ok(readFileSync(file, 'utf8') === current, 'the swap waits for the drain');
  caller.socket.end('finished');
  t.equal(`${await host.rest()}`, 'finished');
  host.socket.end();
  t.equal(await daemon.exited, 75);
  t.equal((await execute(file, ['--version'])).stdout, 'nodera-rendezvous 10.0.0\n');
  t.strictSame(readdirSync(home), ['relay.mjs']);
});

t.test('a bad release leaves the daemon serving, and says why', needs('openssl'), async (t) => {
  const { feed, daemon, file, home } = await setUp(t);
  const holder = await daemon.reserve(newNamespace(), newId());
  const good = release(versioned('10.0.0'));
  const cutOff = (response) => {
    response.writeHead(200, { 'content-length': good[ASSET].length });
    response.write(good[ASSET].slice(0, 1000), () => response.destroy());
  };
  const cases = {
    'does not match its signed digest': { ...good, [ASSET]: `${good[ASSET]};` },
    'is not signed by': { ...good, SHA256SUMS: release('other').SHA256SUMS },
    'SHA256SUMS.sig: status 404': { ...good, 'SHA256SUMS.sig': undefined },
    [`cannot fetch ${ASSET}: aborted`]: { ...good, [ASSET]: cutOff },
    'which is older': release(versioned('0.9.0')),
    'does not start:': release(good[ASSET].slice(0, 50_000)),
    'refuses the settings': release(good[ASSET].replaceAll('tracker_endpoints', 'trackers_at')),
    'does not start serving': release(good[ASSET].replace('await loadIdentity(', 'await missing(')),
    'away from https': { ...good, SHA256SUMS: redirect('http://127.0.0.1:1/') },
    'more than 5 times': { ...good, SHA256SUMS: redirect('SHA256SUMS') },
    'over 33554432 bytes': { ...good, [ASSET]: Buffer.alloc(2 ** 25 + 1) },
    'over 65536 bytes': { ...good, SHA256SUMS: Buffer.alloc(70_000) },
  };
  for (const [cause, files] of Object.entries(cases)) {
    feed.files = files;
    t.match(await daemon.logged(cause, 30_000), { msg: 'not updating' }, cause);
  }
  t.strictSame([holder.ended, holder.buffered, readdirSync(home)], [false, 0, ['relay.mjs']]);
  t.ok(readFileSync(file, 'utf8') === current);
  t.equal((await execute(BINARY, ['--healthcheck', daemon.route])).code, 0);
});

t.test('a channel refuses the start where the daemon cannot replace itself', async (t) => {
  const result = await runBinary(t, ['--config', writeConfig(scratch(t), UPDATING)]);
  t.match(result, { code: 1, stderr: /update_channel \(.+toml\).*only the single file/ });
});

t.test(
  'a release changed during the drain is not installed; a SIGTERM then exits 0',
  needs('openssl'),
  async (t) => {
    const { feed, daemon, file, home } = await setUp(t);
    await daemon.circuit();
    feed.files = release(versioned('10.0.0'));
    await daemon.logged('draining');
    writeFileSync(
      join(
        home,
        readdirSync(home).find((name) => name.startsWith('.')),
      ),
      'junk',
    );
    daemon.child.kill('SIGTERM');
    await sleep(100);
    daemon.hangUp();
    t.equal(await daemon.exited, 0);
    t.ok(readFileSync(file, 'utf8') === current);
  },
);

t.test(
  'a channel refuses the start where the folder is not writable',
  needs('unshare'),
  async (t) => {
    const home = scratch(t);
    const file = join(home, 'relay.mjs');
    writeFileSync(file, current);
    chmodSync(home, 0o555);
    // In a user namespace of its own, even root has to obey the folder's mode.
    const args = ['--user', process.execPath, file, '--config', writeConfig(scratch(t), UPDATING)];
    const result = await execute('unshare', args, { cwd: scratch(t) });
    chmodSync(home, 0o755);
    t.match(result, { code: 1, stderr: /update_channel \(.+toml\).*is not writable/ });
  },
);

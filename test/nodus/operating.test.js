import { readFileSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'smol-toml';
import t from 'tap';
import { connectToRelay } from '#dist/nodus/control/socket.js';
import { loadSettings } from '#dist/nodus/settings.js';
import { openDatabase } from '#dist/nodus/store/data-folder.js';
import { execute, inProject, memoryKiB, scratch } from '../support/binary.js';
import { onLinux } from '../support/needs.js';
import { inParallel, until } from '../support/wait.js';
import { randomShard } from './support/data.js';
import { PASSWORD, newAccount } from './support/peers.js';
import { MIB, NODUS, startNodus } from './support/relay.js';

const GUIDE = readFileSync(inProject('docs/nodus.md'), 'utf8');

t.test('the example has every key, with its default and a line of meaning', async (t) => {
  const example = readFileSync(inProject('nodus-relay.toml.example'), 'utf8');
  const explained = [...example.matchAll(/^# .+\n#(\w+ = .+)$/gm)].map(([, line]) => line);
  const config = join(scratch(t), 'config.toml');
  writeFileSync(config, explained.join('\n'));
  const { settings } = loadSettings({ env: {} });
  t.strictSame(loadSettings({ config, env: {} }).settings, settings);
  t.strictSame(Object.keys(parse(explained.join('\n'))), Object.keys(settings));
});

t.test("settings are layered, and the original's variables work", async (t) => {
  const cwd = scratch(t);
  writeFileSync(
    join(cwd, 'c.toml'),
    '\ufeffbind_addr = "[::1]:1"\r\nbuffer_ttl_hours = 5\r\nbuffer_quota_bytes = "2 GiB"\r\n',
  );
  const check = (env, ...args) =>
    execute(NODUS, ['--config', 'c.toml', '--check-config', ...args], { cwd, env });
  const env = {
    PORT: '9',
    TRUST_PROXY: '1',
    BUFFER_TTL_HOURS: '6',
    MAX_SHARD_BYTES_MB: '7',
    NODUS_RELAY_MAX_SHARD_BYTES_MB: '8',
  };
  const { stdout } = await check(
    { ...env, ALLOWED_ORIGINS: 'https://a.example, http://b.example:3000' },
    '--data-dir',
    'here',
  );
  for (const line of [
    /bind_addr = "\[::1\]:9" +# PORT/,
    /data_dir = "here" +# --data-dir/,
    /trust_proxy = true +# TRUST_PROXY/,
    /buffer_ttl_hours = 6 /,
    /max_shard_bytes_mb = 8 /,
    /buffer_quota_bytes = 2147483648 +# c.toml/,
    /\["https:\/\/a.example","http:\/\/b.example:3000"\]/,
  ])
    t.match(stdout, line);
  t.match(await check(env, '--bind', '127.0.0.1:2'), { stdout: '"127.0.0.1:2"' });
  t.match(await check({ PORT: 'http' }), { code: 1, stderr: 'bind_addr (PORT)' });
  t.match(await check({ ALLOWED_ORIGINS: '*', NODUS_RELAY_REGISTRATON: 'open' }), {
    code: 1,
    stderr: /did you mean.*ALLOWED_ORIGINS/s,
  });
  t.match(await check({ NODUS_RELAY_DATA_DIR: '~/nodus' }), { code: 1, stderr: 'written out' });
  t.match(await check({}, '--bind', 'localhost:1'), { code: 1, stderr: 'as in 127.0.0.1:8080' });
  t.match(await check({}, 'acounts'), { code: 1, stderr: 'the commands are' });
  t.strictSame(readdirSync(cwd), ['c.toml']);
  t.match(await execute(NODUS, ['--print-env']), { stdout: /^NODUS_RELAY_DATA_DIR$.*^PORT$/ms });
  t.match(await execute(NODUS, ['--version']), { stdout: /^nodus-relay \d/ });
});

t.test('the data is private, and for one process of this release or a later one', async (t) => {
  const site = await startNodus(t);
  for (const name of ['.', ...readdirSync(site.dataDir)])
    t.equal(statSync(join(site.dataDir, name)).mode & 0o077, 0, name);
  t.match(await site.run(), { code: 1, stderr: 'another nodus-relay is using' });
  t.match(await site.run('--data-dir', join(site.dataDir, 'relay.db')), {
    code: 1,
    stderr: /^nodus-relay: data_dir \(--data-dir\): cannot use/,
  });
  t.match(await site.run('--data-dir', scratch(t), '--bind', `127.0.0.1:${site.port}`), {
    code: 1,
    stderr: 'bind_addr (--bind): cannot listen',
  });
  t.match(await site.run('--healthcheck', site.url), { code: 0, stdout: 'healthy' });
  await site.program.stop();
  t.match(await site.run('--healthcheck', `127.0.0.1:${site.port}`), {
    code: 1,
    stderr: 'ECONNREFUSED',
  });
  const db = openDatabase(site.dataDir);
  db.exec('PRAGMA user_version = 99');
  t.match(await site.run(), { code: 1, stderr: 'another program has' });
  db.close();
  t.match(await site.run(), { code: 1, stderr: 'a newer release' });
});

t.test('SIGTERM lets a transfer finish', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  const [file_id, shard] = [await device.addFile(), randomShard()];
  const request = site.open('POST /buffer/upload', {
    headers: device.uploadHeaders(file_id, node, shard),
  });
  request.write(shard.bytes.subarray(0, 1));
  await until(() => site.bufferFiles().length === 1);
  site.program.child.kill('SIGHUP');
  await site.logged('SIGHUP');
  const exited = site.program.stop();
  await site.logged('stopping');
  await t.rejects(site.call('GET /health'));
  t.equal((await request.end(shard.bytes.subarray(1)).answered).statusCode, 201);
  t.strictSame([await exited, await node.socket.closed], [0, 1001]);
  await site.boot();
  t.strictSame((await device.download(shard)).bytes, shard.bytes);
  t.match(await device.ask('GET /nodes'), [{ last_seen_at: /Z$/ }]);
});

t.test('a backup that is taken while shards come and go is whole', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  const file_id = await device.addFile();
  await inParallel(4, 40, (index) => device.buffer(file_id, node, undefined, index));
  const target = join(scratch(t), 'backups', 'one');
  let result;
  void site.run('backup', target).then((outcome) => (result = outcome));
  for (let turn = 0; !result; turn++) await device.buffer(file_id, node, undefined, turn % 40);
  t.match(result, { code: 0, stdout: '40 buffered shards' });
  t.match(await site.run('backup', target), { code: 1, stderr: 'exists already' });
  t.match(await site.run('backup', join(site.dataDir, 'buffer/b')), { code: 1, stderr: 'outside' });
  t.match(await site.run('backup', `${target}2`, '--data-dir', 'nowhere'), {
    code: 1,
    stderr: 'cannot find the database',
  });

  await until(() => site.bufferFiles().length === 40);
  const command = await connectToRelay(site.dataDir);
  await command.ask('hold');
  const mainFile = () => readFileSync(join(site.dataDir, 'relay.db'));
  const held = mainFile();
  await device.buffer(file_id, node);
  for (let turn = 0; turn < 12; turn++)
    await device.commit(['FOLDER_CREATED', { folder_id: 'f', filler: 'x'.repeat(3 * MIB) }]);
  t.equal(site.bufferFiles().length, 41, 'no shard is removed during a backup');
  t.ok(mainFile().equals(held), 'nor is the file that it copies changed');
  t.match(await site.run('backup', `${target}3`), { code: 1, stderr: 'another backup' });
  command.close();
  await until(() => site.bufferFiles().length === 40);

  device.site = await startNodus(t, {}, { dataDir: target });
  const downloads = await Promise.all(
    (await device.file(file_id)).locations.map((location) => device.download(location)),
  );
  t.strictSame(
    downloads.map(({ status }) => status),
    Array(40).fill(200),
  );
});

t.test('a password is reset from the host, and no secret reaches the log', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t, { log_level: 'trace' }));
  const { code } = await device.ask('POST /pairing/codes');
  const { token } = await device.ask('POST /pairing/sessions', {
    node_id: node.id,
    device_id: device.id,
  });
  await device.buffer(await device.addFile(), node);
  const { fetch_token } = await node.socket.next('pending_notify');
  await node.get(`/buffer/fetch?token=${fetch_token}`);
  await node.redeem(code, { public_key: 'bad' });
  await device.call('POST /auth/login', Buffer.from(`{"password":"${PASSWORD}",`));
  const secrets = [code, token, fetch_token, PASSWORD, device.auth.cookie.split('=')[1]];

  t.has(await site.run('accounts'), { stdout: `${device.email}\n` });
  t.match(await site.run('reset-password', 'nobody@example.org'), {
    code: 1,
    stderr: 'no account',
  });
  const password = (await site.run('reset-password', device.email.toUpperCase())).stdout.trim();
  t.equal(await device.socket.closed, 4001);
  t.has(await device.logIn(device.email), { status: 401 });
  t.has(await device.logIn(device.email, { password }), { status: 200 });
  await site.program.stop();
  for (const secret of [...secrets, password]) t.notMatch(site.log(), secret);
});

t.test(
  'eight full uploads at once add less than 160 MiB, and the guide has every metric',
  onLinux,
  async (t) => {
    const { site, device, node } = await newAccount(
      await startNodus(t, { metrics_bind_addr: '127.0.0.1:0' }),
    );
    const [file_id, shard] = [await device.addFile(), randomShard(32 * MIB + 28)];
    const beforeKiB = memoryKiB(site.pid);
    await inParallel(8, 8, (index) => device.buffer(file_id, node, shard, index));
    const addedMiB = (memoryKiB(site.pid, 'VmHWM') - beforeKiB) / 1024;
    t.ok(addedMiB < 160, `${addedMiB} MiB`);
    const metrics = await site.metrics();
    t.has(metrics, {
      healthy: 1,
      buffered_bytes: 8 * shard.bytes.length,
      'shard_bytes_total{direction="in"}': 8 * shard.bytes.length,
    });
    for (const name of Object.keys(metrics)) t.match(GUIDE, `\`${name.replace(/\{.*/, '')}\``);
    t.has(await site.call('GET /metrics'), { status: 404 });
  },
);

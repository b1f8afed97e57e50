import { readdirSync, readFileSync } from 'node:fs';
import t from 'tap';
import { Database } from '#dist/nodus/store/database.js';
import { execute, scratch } from '../support/binary.js';
import { until } from '../support/wait.js';
import { file, keyFor } from './support/data.js';
import { backUp, command, commandWhileStopped, databaseIn, tryStart } from './support/operator.js';
import { downloadOf, fateOf, fileIds, recipientsOf } from './support/outcomes.js';
import { Device, StorageNode, newAccount } from './support/peers.js';
import { NODUS, startNodus } from './support/relay.js';

const DAY_MS = 86_400_000;

/** An account with something in each kind of record. Its items' ids start with `name`. */
async function busyAccount(site, name) {
  const { device, node } = await newAccount(site);
  const [file_id, folder_id] = [await device.addFile(`${name} file`), `${name} folder`];
  const activity = { activity_id: `${name} activity`, kind: 'move', outcome: 'complete' };
  await device.commit(
    ['FOLDER_CREATED', { folder_id }],
    ['KEY_ENVELOPE_ADDED', { file_id, ...keyFor(node.id, 'node') }],
    ['ACTIVITY_LOGGED', { ...activity, created_at: '2030-01-01T00:00:00Z' }],
    ['TOMBSTONE_CREATED', file(`${name} trash`)],
  );
  await node.socket.attempt('tombstone_ack', { ...file(`${name} trash`), status: 'deleted' });
  await node.batch([node.event('FILE_CREATED', {}, { event_id: `${name} skipped` })]);
  await node.sync();
  await device.ask('POST /devices/push-token', { token: `${name} phone` });
  const { code } = await device.ask('POST /pairing/codes');
  return { device, node, file_id, code, shard: await device.buffer(file_id, node) };
}

for (const [state, run, closeCode] of [
  ['running', command, 4001],
  ['stopped', commandWhileStopped, 1001],
]) {
  t.test(`allow lets one email register, with the relay ${state}`, async (t) => {
    const site = await startNodus(t, { registration: 'closed' });
    const device = new Device(site);
    await run(site, 'allow', device.email);
    t.has(await new Device(site).register(), { status: 403 });
    t.has(await device.register(), { status: 201 });
  });

  t.test(`revoke-node retires a node, and nodes shows it, with the relay ${state}`, async (t) => {
    const { device, node, file_id, shard } = await busyAccount(await startNodus(t), 'own');
    const [{ site }, second] = [device, await device.pair()];
    await run(site, 'revoke-node', node.id);
    t.equal(await fateOf(node.socket), closeCode);
    t.has(await node.prove(), { status: 'fail', reason: 'node_inactive' });
    t.strictSame(await recipientsOf(device, `file_id=${encodeURIComponent(file_id)}`), []);
    await second.connect();
    t.has(await second.socket.all('pending_notify'), [{ hash: shard.hash }]);

    const lines = (await run(site, 'nodes')).split('\n');
    const lineOf = ({ id }) => lines.find((line) => line.includes(id));
    t.match(lineOf(node), /revoked/i);
    t.match(lineOf(second), /primary/i);
    t.match(lineOf(second), device.email);
  });

  t.test(`delete-account removes one account whole, with the relay ${state}`, async (t) => {
    const site = await startNodus(t, { registration: 'open' });
    const [{ device, node, ...gone }, kept] = [
      await busyAccount(site, 'gone'),
      await busyAccount(site, 'kept'),
    ];
    await run(site, 'delete-account', device.email.toUpperCase());
    t.strictSame([await fateOf(device.socket), await fateOf(node.socket)], [closeCode, closeCode]);
    t.equal(await device.status('GET /files'), 401);
    t.has(await device.logIn(device.email), { status: 401 });
    t.has(await node.prove(), { status: 'fail', reason: 'node_not_found' });
    t.has(await new StorageNode(site).redeem(gone.code), { status: 404 });
    await until(() => site.bufferFiles().length === 1);

    t.equal(await fateOf(kept.node.socket), state === 'running' ? 'open' : closeCode);
    t.strictSame(await fileIds(kept.device), [kept.file_id]);
    t.equal(await downloadOf(kept.device, kept.shard), 'whole');

    t.has(await device.register(), { status: 201 }, 'its email and ids are free again');
    [device.sequence, node.cursors] = [0, {}];
    await (await device.pair(node)).connect();
    t.strictSame([node.pulled, await fileIds(device)], [[], []]);
    await (await device.connect()).addFile(gone.file_id);
    const shard = await device.buffer(gone.file_id, node);
    t.strictSame(await node.store(await node.socket.next('pending_notify')), shard.bytes);
  });
}

t.test('of a deleted account, only one row with its id is left', async (t) => {
  const site = await startNodus(t);
  const { device, node, shard } = await busyAccount(site, 'erased');
  const traces = [device.accountId, device.id, node.id, shard.hash, 'erased '];
  async function rowsWithTraces() {
    const db = new Database(databaseIn(await backUp(t, site)));
    const rows = db
      .all("SELECT name FROM sqlite_schema WHERE type = 'table'")
      .flatMap(({ name }) => db.all(`SELECT * FROM ${name}`).map((row) => JSON.stringify(row)));
    return traces.map((trace) => rows.filter((row) => row.includes(trace)).length);
  }
  t.notOk((await rowsWithTraces()).includes(0));
  await command(site, 'delete-account', device.email);
  t.strictSame(await rowsWithTraces(), [1, 0, 0, 0, 0]);
  t.notMatch(readFileSync(databaseIn(await backUp(t, site)), 'latin1'), device.email);
});

t.test('a command that is given no such node or email says so in one line', async (t) => {
  const { site, device } = await newAccount(await startNodus(t));
  for (const [args, stderr] of [
    [['revoke-node', device.id], /^nodus-relay: .*no .*node.*\n$/],
    [['delete-account', 'nobody@example.org'], /^nodus-relay: .*no account.*\n$/],
    [['allow', 'nobody'], /^nodus-relay: .*email.*\n$/],
  ])
    t.match(await site.run(...args), { code: 1, stderr }, args[0]);
  t.equal(await fateOf(device.socket), 'open');
});

t.test("the original's PORT may start with a colon, and spaces may part its origins", async (t) => {
  const env = { PORT: ':8081', ALLOWED_ORIGINS: 'https://a.example  https://b.example, http://c' };
  const { stdout } = await execute(NODUS, ['--check-config'], { cwd: scratch(t), env });
  t.match(stdout, 'bind_addr = "127.0.0.1:8081"');
  t.match(stdout, '["https://a.example","https://b.example","http://c"]');
});

t.test("the original's session variables shape the cookie and the login", async (t) => {
  const env = { SESSION_COOKIE_SECURE: 'false', SESSION_MAX_AGE_DAYS: '2' };
  const { headers, body } = await new Device(await startNodus(t, {}, { env })).register();
  t.match(headers['set-cookie'][0], 'Max-Age=172800;');
  t.notMatch(headers['set-cookie'][0], 'Secure');
  t.equal(Math.round((Date.parse(body.session_expires_at) - Date.now()) / DAY_MS), 2);
});

t.test("the original's storage variables refuse a first start with no data_dir", async (t) => {
  const cwd = scratch(t);
  const env = { DB_PATH: 'old.db', DATABASE_URL: 'postgres://u:hunter2@/db', BUFFER_DIR: 'old' };
  for (const [name, value] of Object.entries(env)) {
    const outcome = await tryStart(t, [], { cwd, env: { [name]: value } });
    t.match(outcome, { hasStarted: false, code: 1, stderr: name }, name);
    t.match(outcome.stderr, /data_dir/i);
    t.notMatch(outcome.stderr, 'hunter2');
  }
  t.strictSame(readdirSync(cwd), []);
  t.has(await tryStart(t, ['--data-dir', 'nodus-data'], { cwd, env }), { hasStarted: true });
  t.has(await tryStart(t, [], { cwd, env }), { hasStarted: true }, 'a later start is not refused');
});

t.test('--check-config beside a command is refused, and the command is not run', async (t) => {
  const { site, device } = await newAccount(await startNodus(t));
  t.match(await site.run('delete-account', device.email, '--check-config'), { code: 1 });
  t.equal(await device.status('GET /files'), 200);
});

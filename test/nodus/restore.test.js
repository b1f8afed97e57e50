import { cpSync, readdirSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { scratch } from '../support/binary.js';
import { file, keyFor, randomShard, version } from './support/data.js';
import {
  MISHAPS,
  backUp,
  command,
  commandWhileStopped,
  contentsOf,
  spoilPagesWith,
} from './support/operator.js';
import { downloadOf, fileIds, recipientsOf } from './support/outcomes.js';
import { Device, PASSWORD, StorageNode, newAccount } from './support/peers.js';
import { startNodus } from './support/relay.js';
import { rebuild } from './support/snapshot.js';

const replacedIn = ({ dataDir }) =>
  readdirSync(dataDir)
    .filter((name) => name.startsWith('replaced-'))
    .map((name) => join(dataDir, name));

/** An account with one buffered file in a backup, and another that came after it. */
async function pastABackup(t) {
  const { site, device, node } = await newAccount(await startNodus(t));
  const older = await device.buffer(await device.addFile('older file'), node);
  const backup = await backUp(t, site);
  const newer = await device.buffer(await device.addFile('newer file'), node);
  return { site, device, node, backup, older, newer };
}

t.test('a restore brings the backup back, and keeps all that a killed relay left', async (t) => {
  const { site, device, backup, older, newer } = await pastABackup(t);
  await site.program.stop('SIGKILL');
  await command(site, 'restore', backup);
  await site.boot();
  t.strictSame(await fileIds(device), ['older file']);
  t.equal(await downloadOf(device, older), 'whole');
  t.equal(await downloadOf(device, newer), 404);

  const dataDir = join(scratch(t), 'data');
  cpSync(replacedIn(site)[0], dataDir, { recursive: true });
  device.site = await startNodus(t, {}, { dataDir });
  t.strictSame(await fileIds(device), ['newer file', 'older file']);
  t.equal(await downloadOf(device, newer), 'whole');
});

t.test('a backup can be restored any number of times, and never changes', async (t) => {
  const { site, device, node, backup, older } = await pastABackup(t);
  const asTaken = contentsOf(backup);
  await commandWhileStopped(site, 'restore', backup);
  await node.connect();
  await node.store(await node.socket.next('pending_notify'));
  await site.program.stop();
  await command(site, 'restore', backup);
  await command(site, 'restore', backup);
  await site.boot();
  t.strictSame(await device.statuses('older file'), ['RELAY_BUFFERED']);
  t.equal(await downloadOf(device, older), 'whole');
  t.equal(replacedIn(site).length, 3);
  t.strictSame(contentsOf(backup), asTaken);
});

t.test('a restore refuses a running relay or a damaged backup, and changes nothing', async (t) => {
  const { site, device, backup } = await pastABackup(t);
  t.match(await site.run('restore', backup), { code: 1, stderr: /stop/i });
  t.strictSame(await fileIds(device), ['newer file', 'older file']);
  await site.program.stop();
  const before = contentsOf(site.dataDir);

  for (const [name, spoil] of Object.entries({
    ...MISHAPS,
    'a corrupt page': (dir) => spoilPagesWith(dir, 'older file'),
  })) {
    const spoilt = join(scratch(t), 'spoilt');
    cpSync(backup, spoilt, { recursive: true });
    spoil(spoilt);
    const refusal = { code: 1, stderr: /^nodus-relay: .*(backup|spoilt).*\n$/ };
    t.match(await site.run('restore', spoilt), refusal, name);
  }
  t.strictSame(contentsOf(site.dataDir), before);
  t.strictSame(replacedIn(site), []);
});

t.test('a restore says so if a shard of the backup is missing or damaged', async (t) => {
  const { site, device, backup } = await pastABackup(t);
  await site.program.stop();
  const shard = join(backup, 'buffer', readdirSync(join(backup, 'buffer'))[0]);
  for (const [name, spoil] of Object.entries({
    'other bytes': () => writeFileSync(shard, randomShard().bytes),
    'cut short': () => truncateSync(shard, 50),
    missing: () => rmSync(shard),
  })) {
    spoil();
    const { stdout, stderr } = await site.run('restore', backup);
    t.match(stdout + stderr, /Missing or damaged.*1 buffered shard/, name);
  }
  await site.boot();
  t.notMatch(JSON.stringify(await device.ask('GET /files')), 'RELAY_BUFFERED');
});

t.test('a restore needs nothing of the data that it replaces', async (t) => {
  const { site, device, backup, older } = await pastABackup(t);
  for (const [name, spoil] of Object.entries({
    missing: MISHAPS.missing,
    overwritten: MISHAPS.overwritten,
    'a corrupt page': (dir) => spoilPagesWith(dir, device.id),
    'no folder': (dir) => rmSync(dir, { recursive: true }),
  })) {
    await site.program.stop();
    spoil(site.dataDir);
    await command(site, 'restore', backup);
    await site.boot();
    t.equal(await downloadOf(device, older), 'whole', name);
  }
});

t.test('whoever was revoked after the backup stays revoked, and the rest are listed', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  const [stolen, loggedOut] = [await device.another(), await device.another()];
  const retired = await device.pair();
  const file_id = await device.addFile();
  await device.commit(
    ['KEY_ENVELOPE_ADDED', { file_id, ...keyFor(device.id) }],
    ['KEY_ENVELOPE_ADDED', { file_id, ...keyFor(stolen.id) }],
    ['KEY_ENVELOPE_ADDED', { file_id, ...keyFor(retired.id, 'node') }],
  );
  const waiting = await device.buffer(file_id, retired);
  const { code } = await stolen.ask('POST /pairing/codes');
  const backup = await backUp(t, site);
  await device.ask(`DELETE /devices/${stolen.id}`);
  await device.ask(`DELETE /nodes/${retired.id}`);
  await site.call('POST /auth/logout', undefined, { headers: loggedOut.auth });

  await site.program.stop();
  await command(site, 'restore', backup);
  const printed = await command(site, 'restore', backup);
  await site.boot();
  t.equal(await stolen.status('GET /files'), 401);
  t.equal(await loggedOut.status('GET /files'), 401);
  t.has(await retired.prove(), { status: 'fail', reason: 'node_inactive' });
  t.has(await new StorageNode(site).redeem(code), { status: 410 });
  t.strictSame(await recipientsOf(device, `file_id=${file_id}`), [device.id]);
  await node.connect();
  t.has(await node.socket.all('pending_notify'), [{ hash: waiting.hash }]);
  t.strictSame(
    [device, loggedOut, node, stolen, retired].map(({ id }) => printed.includes(id)),
    [true, true, true, false, false],
  );
  t.match(printed, 'POST /rebuild');
});

t.test('a restore brings back no old password and no deleted account', async (t) => {
  const site = await startNodus(t, { registration: 'open' });
  const [{ device }, gone] = [await newAccount(site), await newAccount(site)];
  await gone.device.buffer(await gone.device.addFile(), gone.node);
  const { code } = await device.ask('POST /pairing/codes');
  const [backup, oldCookie] = [await backUp(t, site), device.auth];
  const password = 'a newer password';
  await device.ask('POST /auth/password', { current_password: PASSWORD, new_password: password });
  await command(site, 'delete-account', gone.device.email);

  await site.program.stop();
  await command(site, 'restore', backup);
  await commandWhileStopped(site, 'restore', backup);
  t.equal(await device.status('GET /files', undefined, oldCookie), 401);
  t.has(await new StorageNode(site).redeem(code), { status: 410 });
  t.has(await new Device(site).logIn(device.email), { status: 401 });
  t.has(await new Device(site).logIn(device.email, { password }), { status: 200 });
  t.equal(await gone.device.status('GET /files'), 401);
  t.has(await gone.device.logIn(gone.device.email), { status: 401 });
  t.has(await gone.node.prove(), { status: 'fail' });
});

t.test('a rebuild brings back what happened after the backup', async (t) => {
  const { site, device, node, backup } = await pastABackup(t);
  await node.sync();
  await commandWhileStopped(site, 'restore', backup);
  await Promise.all([device.connect(), node.connect()]);

  t.has(await device.ask('POST /rebuild'), { status: 'delivered' });
  await node.socket.next('rebuild_required');
  const file_version = [version('older file'), version('newer file')];
  t.strictSame(await rebuild(node, { file_version }), []);
  t.strictSame(await fileIds(device), ['newer file', 'older file']);
  t.has(await device.batch([]), { last_origin_sequence: device.sequence });
  await device.addFile('newest file');
  t.has(await node.sync(), [{ payload: { file_id: 'newest file' } }, {}]);
});

t.test('a node hears that a file left the trash, though the relay was restored', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  await device.commit(['TOMBSTONE_CREATED', file(await device.addFile('a'))]);
  const backup = await backUp(t, site);
  await device.ask('POST /tombstones/file/a/restore');
  await device.commit(['TOMBSTONE_CREATED', file('a')]);
  await node.sync();

  await commandWhileStopped(site, 'restore', backup);
  await device.ask('POST /tombstones/file/a/restore');
  await node.connect();
  t.has(node.pulled, [{ type: 'TOMBSTONE_REMOVED', payload: file('a') }]);
});

t.test('a restore that was cut short keeps the revocations when it is run again', async (t) => {
  const { site, device } = await newAccount(await startNodus(t));
  const lost = await device.another();
  const backup = await backUp(t, site);
  await device.ask(`DELETE /devices/${lost.id}`);
  await site.program.stop();
  await command(site, 'restore', backup);
  // This is the folder between moving the old data out and the new data in.
  rmSync(join(site.dataDir, 'relay.db'));
  await command(site, 'restore', backup);
  await site.boot();
  t.equal(await lost.status('GET /files'), 401);
});

t.test('an account that one restore drops keeps its revocations in the next', async (t) => {
  const site = await startNodus(t);
  const older = await backUp(t, site);
  const { device } = await newAccount(site);
  const lost = await device.another();
  const newer = await backUp(t, site);
  await device.ask(`DELETE /devices/${lost.id}`);
  t.match(await commandWhileStopped(site, 'restore', older), `account  ${device.email}`);
  await commandWhileStopped(site, 'restore', newer);
  t.strictSame([await device.status('GET /files'), await lost.status('GET /files')], [200, 401]);
});

t.test('a restore names the nodes and counts the shards that came after the backup', async (t) => {
  const { site, device, backup } = await pastABackup(t);
  const later = await device.pair();
  const printed = await commandWhileStopped(site, 'restore', backup);
  t.match(printed, `be paired again:\n  node  ${later.id}`);
  t.match(printed, '1 buffered shard from after the backup');
});

t.test('a backup that finds damage fails, and makes the relay unhealthy', async (t) => {
  const { site, device } = await pastABackup(t);
  const backUpAgain = () => site.run('backup', join(scratch(t), 'backup'));
  rmSync(join(site.dataDir, 'buffer', site.bufferFiles()[0]));
  t.match(await backUpAgain(), { code: 1, stderr: 'Missing or damaged' });
  spoilPagesWith(site.dataDir, device.email);
  t.match(await backUpAgain(), { code: 1, stderr: 'is damaged' });
  t.has(await site.call('GET /health'), { status: 503 });
});

t.test(
  'a relay whose database is deleted is unhealthy, and a restore claims nothing of a blank one',
  async (t) => {
    const { site, device } = await newAccount(await startNodus(t));
    const backup = await backUp(t, site);
    rmSync(join(site.dataDir, 'relay.db'));
    await site.logged('relay.db is gone');
    t.has(await site.call('GET /health'), { status: 503 });
    await site.program.stop();
    rmSync(join(site.dataDir, 'relay.db-wal'), { force: true });
    await site.boot();
    t.match(
      await commandWhileStopped(site, 'restore', backup),
      `may be lost for:\n  ${device.email}`,
    );
  },
);

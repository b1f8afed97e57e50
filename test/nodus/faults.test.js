// Whatever is acknowledged is committed, whichever statement has failed before it.
import assert from 'node:assert/strict';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Database } from '#dist/nodus/store/database.js';
import { execute, scratch } from '../support/binary.js';
import { needs } from '../support/needs.js';
import { seeded } from '../support/script.js';
import { until } from '../support/wait.js';
import { file, randomShard, version } from './support/data.js';
import { FAULTS, injectFaults } from './support/faults.js';
import { Device, StorageNode, newAccount } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';
import { rebuild } from './support/snapshot.js';

t.test('a write that met a lock holds back no later commit', async (t) => {
  const path = join(scratch(t), 'test.db');
  const [db, other] = [new Database(path), new Database(path)];
  db.exec('PRAGMA journal_mode = WAL; CREATE TABLE a (x); CREATE TABLE b (x)');

  other.exec('BEGIN IMMEDIATE');
  t.throws(() => db.run('INSERT INTO a VALUES (?)', 1), { code: 'SQLITE_BUSY' });
  other.exec('COMMIT');
  db.run('INSERT INTO b VALUES (?)', 2);

  t.strictSame(other.all('SELECT x FROM a UNION ALL SELECT x FROM b'), [{ x: 2 }]);
});

t.test('a read that has failed takes its next parameters', async (t) => {
  const db = new Database(':memory:');
  t.throws(() => db.get('SELECT json(?) AS x', '{'));
  t.has(db.get('SELECT json(?) AS x', '1'), { x: '1' });
});

t.test('a transaction whose work hides a failed statement commits nothing', async (t) => {
  const db = new Database(':memory:');
  db.exec('CREATE TABLE a (x UNIQUE ON CONFLICT ROLLBACK)');
  const insert = (x) => db.run('INSERT INTO a VALUES (?)', x);
  t.throws(() =>
    db.transaction(() => {
      insert(1);
      assert.throws(() => insert(1));
      insert(2);
    }),
  );
  t.strictSame(db.all('SELECT x FROM a'), []);
});

t.test('no other program can open the database of a running relay', needs('sqlite3'), async (t) => {
  const { site, device } = await newAccount(await startNodus(t));
  await site.run('backup', join(scratch(t), 'backup'));
  const sqlite = await execute('sqlite3', [join(site.dataDir, 'relay.db'), 'BEGIN IMMEDIATE']);
  t.match(sqlite, { stderr: 'database is locked' });
  t.equal(await device.status('POST /pairing/codes'), 201);
});

t.test(
  'a real I/O error fails the writes that meet it, and no later one',
  needs('prlimit'),
  async (t) => {
    const { site, device } = await newAccount(await startNodus(t));
    const limitFiles = (bytes) => execute('prlimit', [`--pid=${site.pid}`, `--fsize=${bytes}:`]);
    const rename = (name) => device.status(`PATCH /devices/${device.id}`, { name });

    await limitFiles(1);
    t.equal(await rename('lost'), 500);
    t.has(await site.call('GET /health'), { status: 503 });
    await limitFiles('unlimited');
    t.equal(await rename('kept'), 200);
    await until(async () => (await site.call('GET /health')).status === 200);
    await site.crash();

    t.match(await device.ask('GET /devices'), [{ display_name: 'kept' }]);
  },
);

/**
 * Each kind of work is prepared without faults. It returns `run`, which resolves to whether the relay
 * acknowledged it, and `isThere`, which looks for its effect in a relay's lists.
 */
function workOf({ site, device, node }) {
  const succeeds = async (route, body) => (await device.status(route, body)) < 300;
  const has = (list, key, id) => list.some((row) => row[key] === id);
  async function batch(peer, id) {
    const events = [
      peer.event('FILE_CREATED', { file_id: id }),
      peer.event('FILE_VERSION_ADDED', version(id)),
    ];
    return {
      run: async () => (await peer.batch(events)).applied_event_ids.length === 2,
      isThere: ({ files }) => files.find(({ file_id }) => file_id === id)?.versions.length === 1,
      isAtomic: true,
    };
  }
  const locationOf = ({ files }, id) => files.find(({ file_id }) => file_id === id).locations[0];
  const addDevice = () => {
    const { id: device_id, key } = new Device(site);
    return [device_id, { device_id, public_key: key.toString('base64') }];
  };
  const absent = new StorageNode(site);
  return {
    "a device's batch": (id) => batch(device, id),
    "a node's batch": (id) => batch(node, id),
    async 'a new device'() {
      const [id, body] = addDevice();
      return {
        run: () => succeeds('POST /devices/register', body),
        isThere: ({ devices }) => has(devices, 'device_id', id),
      };
    },
    async 'a revocation'() {
      const [id, body] = addDevice();
      await device.ask('POST /devices/register', body);
      return {
        run: () => succeeds(`DELETE /devices/${id}`),
        isThere: ({ devices }) => devices.find(({ device_id }) => device_id === id).revoked_at,
      };
    },
    async 'a pairing'() {
      const [fresh, { code }] = [new StorageNode(site), await device.ask('POST /pairing/codes')];
      return {
        run: async () => (await fresh.redeem(code)).status === 200,
        isThere: ({ nodes }) => has(nodes, 'node_id', fresh.id),
      };
    },
    async 'an upload'(id) {
      const shard = randomShard();
      await device.pair(absent);
      await device.addFile(id);
      return {
        run: async () => (await device.upload(id, absent, shard)).status === 201,
        isThere: async (lists) =>
          locationOf(lists, id) && (await device.download(shard)).bytes.equals(shard.bytes),
      };
    },
    async "a shard's ack"(id) {
      const shard = await device.buffer(await device.addFile(id), node);
      const notice = await node.socket.next('pending_notify');
      await node.fetch(notice);
      return {
        run: async () => (await node.ack(notice, 'verified')) === undefined,
        tidy: () => node.ack(notice, 'verified'),
        isThere: (lists) => locationOf(lists, id).status === 'NODE_STORED' && shard,
      };
    },
    async 'a restore from the trash'(id) {
      await device.commit(['TOMBSTONE_CREATED', file(await device.addFile(id))]);
      return {
        run: () => succeeds(`POST /tombstones/file/${id}/restore`),
        isThere: ({ files }) => has(files, 'file_id', id),
      };
    },
  };
}

/** Starts a second relay on the files as they are now, as after `kill -9`. */
async function listsAfterCrash(t, device) {
  const data_dir = join(scratch(t), 'data');
  const filter = (path) => !path.endsWith('.sock');
  cpSync(device.site.dataDir, data_dir, { recursive: true, filter });
  device.site = await startOnFakeClock(t, { data_dir });
  const names = ['files', 'folders', 'devices', 'nodes'];
  const lists = await Promise.all(names.map((name) => device.ask(`GET /${name}`)));
  return Object.fromEntries(names.map((name, index) => [name, lists[index]]));
}

for (const [seed, fault] of FAULTS.entries()) {
  const name = `${fault.code}, ${fault.failures} in a row,`;

  t.test(`${name} at every statement loses nothing that was acknowledged`, async (t) => {
    const injector = injectFaults(t);
    const account = await newAccount(await startOnFakeClock(t));
    const random = seeded(seed + 1);
    const kinds = Object.entries(workOf(account)).map(([kind, prepare]) => ({
      kind,
      prepare,
      number: 0,
    }));
    const done = [];
    while (kinds.length > 0) {
      const index = random(kinds.length);
      const label = `${kinds[index].kind} ${++kinds[index].number}`.replace(/\W/g, '-');
      account.site.clock.skip(1000);
      const work = await kinds[index].prepare(label);
      injector.arm(fault, kinds[index].number);
      const isAcked = await work.run();
      const hasFired = injector.disarm();
      assert.ok(hasFired || isAcked, `${label} fails for an earlier fault`);
      assert.ok(!isAcked || !injector.connection.inTransaction, `${label} is not committed`);
      await work.tidy?.();
      done.push({ ...work, label, isAcked });
      if (!hasFired) kinds.splice(index, 1);
    }

    const lists = await listsAfterCrash(t, account.device);
    for (const { label, isAcked, isAtomic, isThere } of done)
      if (isAcked || isAtomic) assert.equal(Boolean(await isThere(lists)), isAcked, label);
    t.ok(done.filter(({ isAcked }) => !isAcked).length > 80, `${done.length} requests`);
  });

  t.test(`${name} at every statement of a promotion leaves it whole or absent`, async (t) => {
    const injector = injectFaults(t);
    const { site, device, node } = await newAccount(await startOnFakeClock(t));
    const file_id = await device.addFile();
    const shard = await device.buffer(file_id, await device.pair());
    await node.sync();
    const namesIn = (folders) => folders.map(({ encrypted_name }) => encrypted_name);
    let [number, promoted] = [0, []];
    for (let hasFired = true; hasFired;) {
      const encrypted_name = `${++number}`;
      const folder = ['a', 'b'].map((folder_id) => ({ folder_id, encrypted_name }));
      site.clock.skip(1000);
      injector.arm(fault, number);
      const errors = await rebuild(node, { file_version: [version(file_id)], folder });
      hasFired = injector.disarm();
      if (errors.length === 0) promoted = namesIn(folder);
      assert.ok(hasFired || errors.length === 0, `${number} fails for an earlier fault`);
      assert.deepEqual(namesIn(await device.ask('GET /folders')), promoted);
    }

    t.ok(number > 30, `${number} promotions`);
    t.strictSame(namesIn((await listsAfterCrash(t, device)).folders), promoted);
    t.strictSame((await device.download(shard)).bytes, shard.bytes);
  });
}

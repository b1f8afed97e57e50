// The life of an account, from its registration to the loss of the relay's data, with real encrypted files.
import { createCipheriv, createDecipheriv, createHash, randomBytes } from 'node:crypto';
import { readFileSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { x25519 } from '@noble/curves/ed25519.js';
import t from 'tap';
import { inParallel, until } from '../support/wait.js';
import { file, hashOf, shardOf, version } from './support/data.js';
import { Device, StorageNode } from './support/peers.js';
import { MIB, startNodus } from './support/relay.js';
import { rebuild } from './support/snapshot.js';

function encrypt(key, plain) {
  const nonce = randomBytes(12);
  const cipher = createCipheriv('aes-256-gcm', key, nonce);
  return Buffer.concat([nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()]);
}

function decrypt(key, sealed) {
  const decipher = createDecipheriv('aes-256-gcm', key, sealed.subarray(0, 12)).setAuthTag(
    sealed.subarray(-16),
  );
  return Buffer.concat([decipher.update(sealed.subarray(12, -16)), decipher.final()]);
}

const agreed = (secretKey, publicKey) =>
  createHash('sha256').update(x25519.getSharedSecret(secretKey, publicKey)).digest();

function wrap(key, recipient) {
  const { secretKey, publicKey } = x25519.keygen();
  return Buffer.concat([publicKey, encrypt(agreed(secretKey, recipient), key)]).toString('base64');
}

function unwrap(envelope, secretKey) {
  const bytes = Buffer.from(envelope, 'base64');
  return decrypt(agreed(secretKey, bytes.subarray(0, 32)), bytes.subarray(32));
}

/** A node that keeps what it is sent, serves it, and can make a snapshot of it. */
class HomeNode extends StorageNode {
  shards = new Map();
  events = [];

  async start() {
    await this.connect();
    this.events.push(...this.pulled);
    this.socket.send('heartbeat', {
      id: this.id,
      storage: { used_bytes: this.shards.size, total_bytes: 1e12 },
    });
    this.socket.handlers = {
      shard_fetch_request: (request) => {
        this.socket.send('shard_fetch_result', { ...request, status: 'ok' });
        this.stream(request.request_id, this.shards.get(request.object_id));
      },
    };
  }

  async storeWaiting() {
    for (let notices; (notices = await this.socket.all('pending_notify')).length > 0;)
      for (const notice of notices) this.shards.set(notice.hash, await this.store(notice));
    this.events.push(...(await this.sync()));
  }

  tablesWithout(purged) {
    const payloads = (type) =>
      this.events
        .filter((event) => event.type === type && event.payload.file_id !== purged)
        .map(({ payload }) => payload);
    const names = new Map(
      payloads('FILE_CREATED').map(({ file_id, encrypted_name }) => [file_id, encrypted_name]),
    );
    return {
      file_version: payloads('FILE_VERSION_ADDED').map((each) => ({
        ...each,
        encrypted_name: names.get(each.file_id),
      })),
      key_envelope: payloads('KEY_ENVELOPE_ADDED'),
      shard_hash: payloads('FILE_SHARD_MANIFEST').flatMap(({ file_id, shard_hashes }) =>
        shard_hashes.map((shard_hash, shard_index) => ({
          file_id,
          version_number: 1,
          shard_index,
          shard_hash,
        })),
      ),
    };
  }
}

const FILES = {
  'holiday.jpg': randomBytes(20 * MIB),
  'empty.txt': Buffer.alloc(0),
  'diary.txt': Buffer.from('a plain secret'),
};
const idOf = (name) => hashOf(name).slice(0, 16);
const site = await startNodus(t);
const [device, node, encryption] = [new Device(site), new HomeNode(site), x25519.keygen()];

async function setUp() {
  await device.register({
    device_encryption_public_key: Buffer.from(encryption.publicKey).toString('base64'),
  });
  await device.connect();
  await device.pair(node);
  await node.start();
}

async function upload(name, content) {
  const [file_id, key] = [idOf(name), randomBytes(32)];
  const pieces = Array.from({ length: Math.ceil(content.length / (8 * MIB)) || 1 }, (_, i) =>
    content.subarray(8 * MIB * i, 8 * MIB * (i + 1)),
  );
  const shards = pieces.map((piece) => shardOf(encrypt(key, piece)));
  await device.commit(
    [
      'FILE_CREATED',
      { file_id, encrypted_name: encrypt(key, Buffer.from(name)).toString('base64') },
    ],
    [
      'FILE_VERSION_ADDED',
      version(file_id, { shard_count: shards.length, version_hash: hashOf(content) }),
    ],
  );
  for (const { device_id, encryption_public_key } of await device.ask('GET /devices')) {
    const encrypted_key = wrap(key, Buffer.from(encryption_public_key, 'base64'));
    await device.commit([
      'KEY_ENVELOPE_ADDED',
      { file_id, recipient_id: device_id, recipient_kind: 'device', encrypted_key },
    ]);
  }
  const [target] = await device.ask('GET /nodes');
  await inParallel(4, shards.length, (index) =>
    device.buffer(file_id, { id: target.node_id }, shards[index], index),
  );
  const shard_hashes = shards.map(({ hash }) => hash);
  const signature = device.sign(
    `nodus-shard-manifest:v1:${file_id}:1:${hashOf(shard_hashes.join(','))}`,
  );
  await device.commit([
    'FILE_SHARD_MANIFEST',
    { file_id, version_number: 1, shard_hashes, signature },
  ]);
}

/** Downloads and decrypts every listed file, and gives the hash of each by its name. */
async function readable() {
  const hashes = {};
  for (const { file_id, encrypted_name, locations } of await device.ask('GET /files')) {
    const [{ encrypted_key }] = await device.ask(`GET /envelopes?file_id=${file_id}`);
    const key = unwrap(encrypted_key, encryption.secretKey);
    const pieces = await Promise.all(
      locations.map(async (location) => decrypt(key, (await device.download(location)).bytes)),
    );
    hashes[decrypt(key, Buffer.from(encrypted_name, 'base64'))] = hashOf(Buffer.concat(pieces));
  }
  return hashes;
}

const allBut = (left) =>
  Object.fromEntries(
    Object.entries(FILES).flatMap(([name, content]) =>
      name === left ? [] : [[name, hashOf(content)]],
    ),
  );

t.test('an account is made, and a node is paired and proves itself', async (t) => {
  await setUp();
  t.ok(await until(async () => (await device.ask('GET /nodes'))[0].total_bytes === 1e12));
});

t.test('files are uploaded, stored, synced and downloaded', async (t) => {
  for (const [name, content] of Object.entries(FILES)) await upload(name, content);
  t.strictSame(await readable(), allBut(), 'from the buffer');
  await node.storeWaiting();
  t.strictSame([node.shards.size, node.events.length], [5, 12]);
  t.ok(await until(() => site.bufferFiles().length === 0));
  t.strictSame(await readable(), allBut(), 'from the node');
  for (const name of readdirSync(site.dataDir).filter((each) => each.startsWith('relay.db')))
    t.notMatch(
      readFileSync(join(site.dataDir, name), 'latin1'),
      new RegExp(`diary|correct horse|${device.auth.cookie.split('=')[1]}`),
    );
});

t.test('a file is deleted, restored, deleted again and purged', async (t) => {
  const diary = file(idOf('diary.txt'));
  await device.commit(['TOMBSTONE_CREATED', diary]);
  t.strictSame(await readable(), allBut('diary.txt'));
  t.has(await device.ask('GET /tombstones'), [diary]);
  await device.ask(`POST /tombstones/file/${diary.entity_id}/restore`);
  t.strictSame(await readable(), allBut());

  await device.commit(['TOMBSTONE_CREATED', diary]);
  await device.ask(`DELETE /tombstones/file/${diary.entity_id}`);
  await node.storeWaiting();
  await node.socket.attempt('tombstone_ack', {
    ...(await node.socket.next('purge_tombstone')),
    status: 'purged',
  });
  t.strictSame([await device.ask('GET /tombstones'), await readable()], [[], allBut('diary.txt')]);
});

t.test('after the loss of the data folder, the node rebuilds the relay', async (t) => {
  await site.program.stop('SIGKILL');
  rmSync(site.dataDir, { recursive: true });
  await site.boot();
  t.has(await node.prove(), { status: 'fail', reason: 'node_not_found' });
  await setUp();
  t.strictSame(await readable(), {});
  await device.ask('POST /rebuild');
  await node.socket.next('rebuild_required');
  t.strictSame(await rebuild(node, node.tablesWithout(idOf('diary.txt'))), []);
  t.strictSame(await readable(), allBut('diary.txt'));

  await upload('diary.txt', FILES['diary.txt']);
  await node.storeWaiting();
  t.strictSame(await readable(), allBut());
});

// A device and a storage node, with the habits of the real ones.
import assert from 'node:assert/strict';
import { generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import { loopbackHost } from '../../support/script.js';
import { hashOf, randomShard, shardFrame, version } from './data.js';
import { Socket } from './socket.js';

export const PASSWORD = 'correct horse battery';

export class Signer {
  #keys = generateKeyPairSync('ed25519');
  key = this.#keys.publicKey.export({ type: 'spki', format: 'der' }).subarray(-32);

  sign(text) {
    return sign(null, Buffer.from(text), this.#keys.privateKey).toString('hex');
  }
}

let peersMade = 0;

class Peer extends Signer {
  sequence = 0;
  /** Each has its own address, since some routes are limited by address. */
  from = loopbackHost(peersMade++);

  constructor(site) {
    super();
    this.site = site;
  }

  event(type, payload, more) {
    const timestamp = new Date(this.site.wallMs()).toISOString();
    return {
      event_id: randomUUID(),
      origin_id: this.id,
      origin_sequence: ++this.sequence,
      type,
      payload,
      timestamp,
      ...more,
    };
  }

  batch(events) {
    this.socket.send('event_batch', { events });
    return this.socket.next('batch_ack');
  }

  /** Sends `[type, payload]` pairs as one batch, which must apply. */
  async commit(...changes) {
    const events = changes.map((change) => this.event(...change));
    const ack = await this.batch(events);
    assert.equal(
      ack.applied_event_ids.length,
      events.length,
      `the batch is refused: ${ack.reason}`,
    );
    return events;
  }
}

export class Device extends Peer {
  id = this.key.toString('hex', 0, 8);
  email = `${this.id}@example.org`;

  get fields() {
    return { device_id: this.id, device_public_key: this.key.toString('base64') };
  }

  /** It keeps the cookie, as a browser does. */
  async call(route, body, headers) {
    const response = await this.site.call(route, body, {
      from: this.from,
      headers: { ...this.auth, ...headers },
    });
    const cookie = response.headers['set-cookie']?.[0].split(';')[0];
    if (cookie) Object.assign(this, { auth: { cookie }, accountId: response.body.account_id });
    return response;
  }

  async status(route, body, headers) {
    return (await this.call(route, body, headers)).status;
  }

  /** Resolves to the body of a request that must succeed. */
  async ask(route, body, headers) {
    const response = await this.call(route, body, headers);
    assert.ok(
      response.status < 300 && response.isWhole,
      `${route}: ${response.status} ${response.bytes}`,
    );
    return response.body;
  }

  register(more, headers) {
    return this.call(
      'POST /auth/register',
      { email: this.email, password: PASSWORD, ...this.fields, ...more },
      headers,
    );
  }

  logIn(email, more, headers) {
    this.email = email;
    return this.call(
      'POST /auth/login',
      { email, password: PASSWORD, ...this.fields, ...more },
      headers,
    );
  }

  async connect() {
    this.socket = await Socket.open(this.site, {
      from: this.from,
      headers: { ...this.auth, origin: this.site.url },
    });
    await this.socket.next('node_auth_challenge');
    return this;
  }

  async another() {
    const device = new Device(this.site);
    assert.equal((await device.logIn(this.email)).status, 200);
    return device.connect();
  }

  async pair(node = new StorageNode(this.site)) {
    assert.equal((await node.redeem((await this.ask('POST /pairing/codes')).code)).status, 200);
    return node;
  }

  async addFile(file_id = randomUUID()) {
    await this.commit(
      ['FILE_CREATED', { file_id, encrypted_name: 'name' }],
      ['FILE_VERSION_ADDED', version(file_id)],
    );
    return file_id;
  }

  async file(id) {
    return (await this.ask('GET /files')).find(({ file_id }) => file_id === id);
  }

  async statuses(id) {
    return (await this.file(id)).locations.map(({ status }) => status);
  }

  uploadHeaders(fileId, node, shard, index = 0) {
    return {
      ...this.auth,
      'x-nodus-file-id': fileId,
      'x-nodus-target-node': node.id,
      'x-nodus-version-number': 1,
      'x-nodus-shard-index': index,
      'x-nodus-size': shard.bytes.length,
      'x-nodus-hash': shard.hash,
    };
  }

  upload(fileId, node, shard, index, headers) {
    return this.call('POST /buffer/upload', shard.bytes, {
      ...this.uploadHeaders(fileId, node, shard, index),
      ...headers,
    });
  }

  /** An upload that must succeed. */
  async buffer(fileId, node, shard = randomShard(), index = 0) {
    assert.equal((await this.upload(fileId, node, shard, index)).status, 201);
    return shard;
  }

  download({ hash }) {
    return this.call(`GET /shards/${hash}`);
  }
}

export class StorageNode extends Peer {
  id = this.key.toString('hex');
  cursors = {};

  redeem(code, more) {
    return this.site.call(
      'POST /pairing/codes/redeem',
      { code, node_id: this.id, public_key: this.id, ...more },
      { from: this.from },
    );
  }

  /** Opens a socket, and resolves to the result of its challenge. */
  async prove() {
    this.socket = await Socket.open(this.site, { from: this.from });
    const { nonce } = await this.socket.next('node_auth_challenge');
    this.socket.send('node_auth_response', { node_id: this.id, signature: this.sign(nonce) });
    return this.socket.next('node_auth_result');
  }

  async connect() {
    assert.equal((await this.prove()).status, 'ok');
    this.pulled = await this.sync();
    assert.equal(
      await this.socket.attempt('register', { node_id: this.id, public_key: this.id }),
      undefined,
    );
    return this;
  }

  get cursorList() {
    return Object.entries(this.cursors).map(([origin_id, sequence]) => ({ origin_id, sequence }));
  }

  /** Resolves to the events above its cursors, and moves those. */
  async sync() {
    this.socket.send('sync_hello', { node_id: this.id, cursors: this.cursorList });
    this.syncStatus = await this.socket.next('sync_status');
    const events = (await this.socket.all('event_batch')).flatMap((batch) => batch.events);
    for (const event of events) this.cursors[event.origin_id] = event.origin_sequence;
    return events;
  }

  get(path, headers, atMs = this.site.wallMs()) {
    const signature = this.sign(`nodus-node-request:${this.id}:GET:${path.split('?')[0]}:${atMs}`);
    const proof = {
      'x-nodus-node-id': this.id,
      'x-nodus-timestamp': atMs,
      'x-nodus-signature': signature,
    };
    return this.site.call(`GET ${path}`, undefined, {
      from: this.from,
      headers: { ...proof, ...headers },
    });
  }

  fetch({ fetch_token }) {
    return this.get('/buffer/fetch', { authorization: `Bearer ${fetch_token}` });
  }

  ack({ file_id, version_number, shard_index }, status) {
    return this.socket.attempt('shard_ack', {
      file_id,
      version_number,
      shard_index,
      status,
      transfer_id: 'any',
    });
  }

  /** Fetches, verifies and acks a buffered shard, and resolves to its bytes. */
  async store(notice) {
    const { bytes } = await this.fetch(notice);
    assert.equal(hashOf(bytes), notice.hash);
    assert.equal(await this.ack(notice, 'verified'), undefined);
    return bytes;
  }

  /** Reports a shard that reached it over the LAN. */
  async hold(file_id, shard = randomShard(), more = {}) {
    const location = {
      file_id,
      version_number: 1,
      shard_index: 0,
      hash: shard.hash,
      size_bytes: shard.bytes.length,
    };
    await this.commit(['FILE_SHARD_STORED', { ...location, ...more }]);
    return shard;
  }

  /** Answers the next request for a shard, and resolves to its id. */
  async answer(status = 'ok') {
    const request = await this.socket.next('shard_fetch_request');
    this.socket.send('shard_fetch_result', { ...request, status });
    return request.request_id;
  }

  stream(request_id, bytes, { isDone = true } = {}) {
    for (let at = 0; at < bytes.length; at += 262_144)
      this.socket.ws.send(shardFrame(request_id, bytes.subarray(at, at + 262_144)));
    if (isDone) this.socket.send('shard_fetch_done', { request_id });
  }

  async serve(bytes) {
    this.stream(await this.answer(), bytes);
  }
}

/** A new account, whose device and primary node are connected. */
export async function newAccount(site) {
  const device = new Device(site);
  assert.equal((await device.register()).status, 201);
  await device.connect();
  return { site, device, node: await (await device.pair()).connect() };
}

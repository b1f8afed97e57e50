// A Web Push service and a stand-in for Expo's, in a network where they have a public address.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import * as crypto from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import https from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { selfSigned } from '../../support/certificate.js';
import { enterOwnNetwork } from '../../support/namespace.js';
import { sleep, until } from '../../support/wait.js';
import { version } from './data.js';

/** From a range for documentation, which the relay counts as public. */
export const PUBLIC = '203.0.113.7';
const FOLDER = process.env.PUSH_TEST_FOLDER;
const HOSTS = `127.0.0.1 localhost\n${PUBLIC} push.test uncertified.test\n`;
const PATIENCE_MS = 10_000;
/** How long a surplus notice gets to show itself. A later one fails the next check. */
const QUIET_MS = 150;

export const addAddress = (address) => execFileSync('ip', ['address', 'add', address, 'dev', 'lo']);

const names = new Map();

/** It overwrites the file without emptying it first, since other tests look names up meanwhile. */
export function setName(name, ...addresses) {
  names.set(name, addresses.map((address) => `${address} ${name}\n`).join(''));
  const text = HOSTS + [...names.values()].join('');
  writeFileSync(join(FOLDER, 'hosts'), text.padEnd(2048, '\n'), { flag: 'r+' });
}

/**
 * Node reads NODE_EXTRA_CA_CERTS only as it starts, so this runs the script again and returns only
 * there. That run has its own mount namespace, so the machine's /etc/hosts is never covered.
 */
export async function enterPushNetwork() {
  if (FOLDER) return;
  enterOwnNetwork('test:push');
  addAddress(PUBLIC);
  const folder = mkdtempSync(join(tmpdir(), 'nodera-test-'));
  const { cert } = await selfSigned(folder, 'DNS:push.test,DNS:*.push.test');
  const hosts = join(folder, 'hosts');
  writeFileSync(hosts, HOSTS);
  const kept = Object.entries(process.env).filter(
    ([name]) => !/_PROXY$|^VAPID_|^EXPO_/i.test(name),
  );
  const env = { ...Object.fromEntries(kept), NODE_EXTRA_CA_CERTS: cert, PUSH_TEST_FOLDER: folder };
  const command = ['sh', '-c', 'mount --bind "$0" /etc/hosts && exec "$@"', hosts, ...process.argv];
  const { status } = spawnSync('unshare', ['--mount', ...command], { env, stdio: 'inherit' });
  rmSync(folder, { recursive: true });
  process.exit(status ?? 1);
}

export function newVapid() {
  const { privateKey } = crypto.generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const { x, y, d } = privateKey.export({ format: 'jwk' });
  const point = [Buffer.of(4), Buffer.from(x, 'base64url'), Buffer.from(y, 'base64url')];
  return {
    vapid_public_key: Buffer.concat(point).toString('base64url'),
    vapid_private_key: d,
    vapid_subject: 'mailto:operator@example.org',
  };
}

export const VAPID = newVapid();

/** RFC 8292. */
function checkVapid(authorization, origin) {
  const [, header, claims, signature, k] =
    /^vapid t=([\w-]+)\.([\w-]+)\.([\w-]+), ?k=([\w-]+)$/.exec(authorization);
  assert.equal(k, VAPID.vapid_public_key);
  const point = Buffer.from(k, 'base64url');
  const [x, y] = [1, 33].map((at) => point.toString('base64url', at, at + 32));
  const key = { key: { kty: 'EC', crv: 'P-256', x, y }, format: 'jwk', dsaEncoding: 'ieee-p1363' };
  const signed = Buffer.from(`${header}.${claims}`);
  assert.ok(crypto.verify('sha256', signed, key, Buffer.from(signature, 'base64url')), 'signature');
  assert.equal(JSON.parse(Buffer.from(header, 'base64url')).alg, 'ES256');
  const { aud, sub, exp } = JSON.parse(Buffer.from(claims, 'base64url'));
  assert.deepEqual({ aud, sub }, { aud: origin, sub: VAPID.vapid_subject });
  const leftSeconds = exp - Date.now() / 1000;
  assert.ok(leftSeconds > 0 && leftSeconds <= 86_400, `the token has ${leftSeconds} s left`);
}

/** RFC 8291: one aes128gcm record, after a header of salt, record size and the sender's key. */
function decrypt(bytes, { ecdh, auth }) {
  const derive = (secret, salt, info, length) =>
    Buffer.from(crypto.hkdfSync('sha256', secret, salt, info, length));
  const salt = bytes.subarray(0, 16);
  const senderKey = bytes.subarray(21, 21 + bytes[20]);
  const record = bytes.subarray(21 + bytes[20]);
  assert.ok(bytes.length <= 4096 && record.length <= bytes.readUInt32BE(16), 'record size');
  const info = Buffer.concat([Buffer.from('WebPush: info\0'), ecdh.getPublicKey(), senderKey]);
  const secret = derive(ecdh.computeSecret(senderKey), auth, info, 32);
  const cipher = crypto.createDecipheriv(
    'aes-128-gcm',
    derive(secret, salt, 'Content-Encoding: aes128gcm\0', 16),
    derive(secret, salt, 'Content-Encoding: nonce\0', 12),
  );
  cipher.setAuthTag(record.subarray(-16));
  const padded = Buffer.concat([cipher.update(record.subarray(0, -16)), cipher.final()]);
  const end = padded.findLastIndex((byte) => byte !== 0);
  assert.equal(padded[end], 2, 'the delimiter of a last record');
  return JSON.parse(padded.subarray(0, end));
}

class Subscriber {
  /** The payloads that have come, or an Error for each that a real service would refuse. */
  notices = [];
  secret = crypto.randomBytes(16).toString('hex');
  #read = 0;

  /** Waits for `count` unread notices and a moment more, and resolves to all their categories. */
  async read(count) {
    await until(() => this.notices.length >= this.#read + count, PATIENCE_MS).catch(() => {});
    await sleep(QUIET_MS);
    const unread = this.notices.slice(this.#read);
    this.#read = this.notices.length;
    return unread.map((notice) => notice.data?.type ?? notice);
  }
}

class Browser extends Subscriber {
  answer = (response) => response.writeHead(201).end();

  constructor(origin) {
    super();
    this.endpoint = `${origin}/send/${this.secret}`;
    this.renewKeys();
  }

  renewKeys() {
    this.ecdh = crypto.createECDH('prime256v1');
    this.auth = crypto.randomBytes(16);
    const p256dh = this.ecdh.generateKeys('base64url');
    this.keys = { p256dh, auth: this.auth.toString('base64url') };
  }

  /** Resolves to the status. */
  offer(device, more) {
    const { endpoint, keys } = this;
    return device.status('POST /devices/web-push', { endpoint, keys, ...more });
  }

  async subscribe(device, prefs) {
    assert.equal(await this.offer(device, { prefs }), 200);
    return this;
  }
}

class Phone extends Subscriber {
  token = `ExponentPushToken[${this.secret}]`;
  ticket = { status: 'ok' };

  /** Expo's message quotes the token. */
  failWith(error) {
    this.ticket = { status: 'error', message: `"${this.token}" failed`, details: { error } };
  }

  async subscribe(device, prefs) {
    const body = { token: this.token, platform: 'android', prefs };
    assert.deepEqual(await device.ask('POST /devices/push-token', body), { status: 'ok' });
    return this;
  }
}

export class PushService {
  #subscribers = new Map();

  static async start(t) {
    const service = new PushService();
    const [cert, key] = ['fullchain', 'privkey'].map((n) => readFileSync(join(FOLDER, `${n}.pem`)));
    const server = https.createServer({ cert, key }, async (request, response) => {
      const bytes = await buffer(request).catch(() => undefined);
      if (!bytes) return;
      if (request.url === '/expo') service.#takeExpo(request, bytes, response);
      else service.#takeWebPush(request, bytes, response);
    });
    await once(server.listen(0, PUBLIC), 'listening');
    t.teardown(() => server.close().closeAllConnections());
    const { port } = server.address();
    return Object.assign(service, { port, expoUrl: `https://push.test:${port}/expo` });
  }

  browser(host = 'push.test', port = this.port) {
    return this.#add(new Browser(`https://${host}:${port}`));
  }

  phone() {
    return this.#add(new Phone());
  }

  #add(subscriber) {
    this.#subscribers.set(subscriber.token ?? `/send/${subscriber.secret}`, subscriber);
    return subscriber;
  }

  #takeWebPush({ method, url, headers }, bytes, response) {
    const browser = this.#subscribers.get(url);
    try {
      assert.equal(method, 'POST');
      assert.match(headers.ttl, /^\d+$/);
      assert.equal(headers['content-encoding'], 'aes128gcm');
      checkVapid(headers.authorization, new URL(browser.endpoint).origin);
      browser.notices.push(decrypt(bytes, browser));
    } catch (error) {
      browser.notices.push(error);
    }
    browser.answer(response);
  }

  #takeExpo({ method, headers }, bytes, response) {
    const messages = JSON.parse(bytes);
    assert.equal(method, 'POST');
    assert.match(headers['content-type'], /^application\/json/);
    assert.ok(messages.length >= 1 && messages.length <= 100, `${messages.length} messages`);
    const data = messages.map(({ to, ...payload }) => {
      const phone = this.#subscribers.get(to);
      phone.notices.push(payload);
      return phone.ticket;
    });
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify({ data }));
  }
}

/** Asserts that exactly these categories have come since the last check, in any order. */
export async function gets(t, subscribers, categories, message = `it gets [${categories}]`) {
  const all = await Promise.all([subscribers].flat().map((one) => one.read(categories.length)));
  t.currentAssert = gets;
  t.strictSame(
    all.map((got) => got.sort()),
    all.map(() => categories.toSorted()),
    message,
  );
}

/** The changes that give a new file two versions of one number, which flags both. */
export const conflict = (file_id = crypto.randomUUID()) => [
  ['FILE_VERSION_ADDED', version(file_id)],
  ['FILE_VERSION_ADDED', version(file_id, { version_hash: 'rival' })],
];

import { randomBytes } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { chacha20poly1305 } from '@noble/ciphers/chacha.js';
import { x25519 } from '@noble/curves/ed25519.js';
import { hkdf } from '@noble/hashes/hkdf.js';
import { sha256 } from '@noble/hashes/sha2.js';
import { Presence, openPresence, presenceId, sealPresence } from 'nodera-rendezvous';
import t from 'tap';
import { inProject, launch, startBinary } from '../support/binary.js';
import { FakeClock } from '../support/fake-clock.js';
import { signedPost, startWithPresence } from '../support/presence.js';
import { sleep, until } from '../support/wait.js';

const RELAYS = [{ server: '192.0.2.1:25601', pubkey: '', region: 'eu' }];
const WHEREABOUTS = { relays: RELAYS, since: 1, ttl: 590 };
const alice = x25519.keygen();
const bob = x25519.keygen();
const at = (route, address = route) => ({ route, address });
const blobOf = (post) => Buffer.from(post.blob, 'base64');

/** `answer(request)` gives the status, the body and any headers. */
async function fakeDirectory(t, answer) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({
      method: request.method,
      url: request.url,
      body: await json(request).catch(() => {}),
    });
    const [status, body, headers] = answer(requests.at(-1));
    response.sendDate = false;
    response.writeHead(status, headers).end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/api/`, requests };
}

t.test('a record is padded to one of two sizes, and holds at most 8 relays', async (t) => {
  const seal = (count, region) =>
    sealPresence(alice.secretKey, bob.publicKey, {
      ...WHEREABOUTS,
      relays: Array(count).fill({ ...RELAYS[0], region }),
    });
  t.strictSame(
    [seal(0, ''), seal(8, 'é'.repeat(60))].map((post) => blobOf(post).length),
    [1072, 2048],
  );
  t.throws(() => seal(9, ''), RangeError);
  t.throws(() => seal(1, 'x'.repeat(2000)), RangeError);
  t.not(seal(1, '').blob, seal(1, '').blob);
});

t.test('knowing both public keys is not enough to make a record that is accepted', async (t) => {
  const id = presenceId(alice.publicKey, bob.publicKey);
  const mallory = x25519.keygen();
  const shared = x25519.getSharedSecret;
  function sealWith(...staticSecret) {
    const input = Buffer.concat([shared(mallory.secretKey, bob.publicKey), ...staticSecret]);
    const key = hkdf(sha256, input, Buffer.from('nexus-atlas-presence-v1'), Buffer.from(id), 32);
    const cipher = chacha20poly1305(
      key,
      Buffer.alloc(12),
      Buffer.concat([alice.publicKey, bob.publicKey]),
    );
    return Buffer.concat([
      mallory.publicKey,
      cipher.encrypt(Buffer.from(JSON.stringify({ v: 1, ...WHEREABOUTS }))),
    ]);
  }
  const open = (blob) => openPresence(bob.secretKey, alice.publicKey, blob);
  t.strictSame(
    open(sealWith(shared(alice.secretKey, bob.publicKey))),
    WHEREABOUTS,
    "with the sender's key it is",
  );
  const forgeries = [
    sealWith(),
    sealWith(Buffer.alloc(32)),
    sealWith(shared(mallory.secretKey, bob.publicKey)),
    sealWith(shared(mallory.secretKey, alice.publicKey)),
    blobOf(sealPresence(bob.secretKey, alice.publicKey, WHEREABOUTS)),
    Buffer.alloc(1072),
    Buffer.alloc(0),
  ];
  t.strictSame(forgeries.map(open).filter(Boolean), []);

  const daemon = await startWithPresence(t);
  t.equal(
    await daemon.post(signedPost({ id, blob: forgeries[2] })),
    'ok',
    'the server cannot tell',
  );
  const recipient = new Presence({ url: daemon.presenceUrl, privateKey: bob.secretKey });
  t.strictSame(await recipient.lookUp(alice.publicKey), { status: 'forged' });
});

t.test('a missing record is told from a failed request', async (t) => {
  const { presenceUrl: url } = await startWithPresence(t, { max_presence_records: 1 });
  const sender = new Presence({ url });
  const recipient = new Presence({ url });
  t.strictSame(await recipient.lookUp(sender.publicKey), { status: 'missing' });
  await sender.publish(recipient.publicKey, RELAYS);
  t.match(await recipient.lookUp(sender.publicKey), { status: 'found', relays: RELAYS, ttl: 590 });
  await t.rejects(recipient.publish(sender.publicKey, RELAYS), {
    reason: 'store_failed',
    status: 500,
  });

  const lookUpAt = (url) => new Presence({ url }).lookUp(alice.publicKey);
  await t.rejects(lookUpAt('http://127.0.0.1:2'), { name: 'PresenceError', reason: 'unreachable' });
  for (const answer of [
    [502, 'a proxy page'],
    [200, {}],
    [200, { blob: randomBytes(30_000).toString('base64') }],
  ]) {
    await t.rejects(lookUpAt((await fakeDirectory(t, () => answer)).url), {
      reason: 'bad_response',
    });
  }
});

t.test('a lookup that gets 405 is made again as a GET', async (t) => {
  const post = sealPresence(alice.secretKey, bob.publicKey, WHEREABOUTS);
  const { url, requests } = await fakeDirectory(t, ({ method }) =>
    method === 'GET' ? [200, post] : [405, {}],
  );
  t.match(
    await new Presence({ url, privateKey: bob.secretKey }).lookUp(alice.publicKey),
    WHEREABOUTS,
  );
  t.strictSame(
    requests.map(({ url }) => url),
    ['/api/v1/presence/lookup', `/api/v1/presence/${post.id}`],
  );
});

t.test('it posts every 5 minutes and on a change, and retries a refusal after 60 s', async (t) => {
  let answer = [200, { ok: true }];
  const { url, requests } = await fakeDirectory(t, () => answer);
  const clock = new FakeClock(0);
  const presence = new Presence({ url, clock, privateKey: alice.secretKey });
  const peer = Object.assign(new EventEmitter(), { reservation: at('192.0.2.1:1') });
  const stop = presence.announce(peer, bob.publicKey);
  await once(presence, 'published');
  answer = [429, { ok: false, error: 'rate_limited' }];
  clock.advance(299_999);
  clock.advance(1);
  await once(presence, 'warning');
  answer = [200, { ok: true }];
  clock.advance(59_999);
  clock.advance(1);
  await once(presence, 'published');
  for (peer.reservation of [at('192.0.2.2:1'), at('192.0.2.3:1'), undefined])
    peer.emit('reachability');
  await once(presence, 'published');
  await once(presence, 'published');
  stop();
  clock.advance(999_000);
  await sleep(50);
  const told = ({ body }) => [
    body.exp - 590,
    openPresence(bob.secretKey, alice.publicKey, blobOf(body)).relays[0]?.server,
  ];
  t.strictSame(requests.map(told), [
    [0, '192.0.2.1:1'],
    [300, '192.0.2.1:1'],
    [360, '192.0.2.1:1'],
    [360, '192.0.2.2:1'],
    [360, undefined],
  ]);
});

t.test('a client whose clock is wrong goes by the Date of the server', async (t) => {
  const daemon = await startWithPresence(t);
  for (const errorMs of [45_000, 86_400_000, -400_000, -86_400_000]) {
    const clock = { wallMs: () => Date.now() + errorMs };
    const sender = new Presence({ url: daemon.presenceUrl, clock });
    await sender.publish(bob.publicKey, RELAYS);
    const id = presenceId(sender.publicKey, bob.publicKey);
    const { exp } = await daemon.call('GET', `/v1/presence/${id}`);
    t.ok(Math.abs(exp - 590 - Date.now() / 1000) < 5, `${errorMs} ms off`);
  }
});

t.test('a friend is told a public address, wherever the host is', async (t) => {
  const { url } = await fakeDirectory(t, () => [200, { ok: true }]);
  const presence = new Presence({ url });
  for (const [reservation, expected] of [
    [at('203.0.113.7:25601', '192.168.1.5:25601'), '203.0.113.7:25601'],
    [at('1.2.3.4:25601', '192.168.1.5:25601'), '1.2.3.4:25601'],
    [at('10.0.0.5:25601', '1.2.3.4:25601'), '1.2.3.4:25601'],
    [at('localhost:25601', '192.168.1.5:25601'), 'localhost:25601'],
  ]) {
    const peer = Object.assign(new EventEmitter(), { reservation });
    const stop = presence.announce(peer, bob.publicKey);
    const [, [{ server }]] = await once(presence, 'published');
    stop();
    t.equal(server, expected);
  }
});

t.test('a wrong prefix and a redirect are named, and 308 is followed', async (t) => {
  const { presenceUrl } = await startWithPresence(t);
  async function redirecting(status) {
    const location = ({ url }) => presenceUrl + url.replace('/api', '');
    const { url } = await fakeDirectory(t, (request) => [
      status,
      {},
      { location: location(request) },
    ]);
    return new Presence({ url });
  }
  for (const [presence, expected] of [
    [new Presence({ url: `${presenceUrl}/api` }), { reason: 'wrong_url', message: /\/api\/v1/ }],
    [await redirecting(301), { reason: 'redirected', message: `redirects to ${presenceUrl})` }],
  ]) {
    await t.rejects(presence.publish(bob.publicKey, RELAYS), expected);
    await t.rejects(presence.lookUp(bob.publicKey), expected);
  }
  t.throws(() => new Presence({ url: 'localhost:9602' }), /must start with http/);
  const followed = await redirecting(308);
  await followed.publish(followed.publicKey, RELAYS);
  t.match(await followed.lookUp(followed.publicKey), { status: 'found' });
});

t.test('it looks for a missing friend once a minute', async (t) => {
  const { url, requests } = await fakeDirectory(t, ({ method }) =>
    method === 'POST' ? [404, { error: 'not_found' }] : [400, { error: 'invalid_id' }],
  );
  const lookups = () => requests.filter(({ method }) => method === 'POST').length;
  const clock = new FakeClock();
  const aborter = new AbortController();
  const waiting = new Presence({ url, clock }).waitFor(alice.publicKey, aborter);
  for (const [ms, count] of [
    [0, 1],
    [59_999, 1],
    [1, 2],
  ]) {
    clock.advance(ms);
    await until(() => lookups() >= count).then(() => sleep(100));
    t.equal(lookups(), count);
  }
  aborter.abort();
  await t.rejects(waiting, { name: 'AbortError' });
});

t.test(
  'the example: a friend finds a peer on the second relay, and again after it drains',
  async (t) => {
    const first = await startWithPresence(t);
    const second = await startBinary(t);
    const example = launch(t, [
      process.execPath,
      inProject('examples/presence.js'),
      first.presenceUrl,
      first.route,
      second.route,
    ]);
    await until(() => example.stdout.includes('now stop'));
    await second.stop();
    t.equal(await example.exited, 0, example.stderr);
    t.equal(
      example.stdout,
      `reached the host at ${second.route}\nnow stop the second relay\nreached the host at ${first.route}\n`,
    );
  },
);

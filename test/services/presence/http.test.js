import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { senderOf } from '#dist/net/forwarded.js';
import { inProject, reload, scratch } from '../../support/binary.js';
import { selfSigned } from '../../support/certificate.js';
import { startOnFakeClock } from '../../support/in-process.js';
import { needs } from '../../support/needs.js';
import { startNginx } from '../../support/nginx.js';
import {
  newPresenceId,
  presenceApi,
  signedPost,
  startWithPresence,
} from '../../support/presence.js';
import { inParallel, until } from '../../support/wait.js';
import { Dialler, freePort } from '../../support/wire.js';

const id = newPresenceId();

t.test('unknown paths, wrong methods and broken HTTP all get JSON, marked no-store', async (t) => {
  const daemon = await startWithPresence(t, { request_timeout_seconds: 1 });
  t.strictSame(await daemon.call('GET', '/'), { status: 404, error: 'not_found' });
  t.has(await daemon.call('GET', '/v1/presence'), { status: 405 });
  t.has(await daemon.call('DELETE', `/v1/presence/${id}`), { status: 405 });
  t.has(await daemon.call('GET', '/', undefined, { headers: { expect: 'x' } }), { status: 404 });
  const raw = new Dialler(t, daemon.presencePort);
  const post = 'POST /v1/presence HTTP/1.1\r\n';
  const cases = [
    ['nonsense\r\n\r\n', 400, 'bad_request'],
    [post, 408, 'timeout'],
    [`${post}Content-Length: 9\r\n\r\n{`, 408, 'timeout'],
    [`${post}Content-Length: 8193\r\n\r\n`, 413, 'body_too_large'],
    [
      `${post}Transfer-Encoding: chunked\r\n\r\n2001\r\n${'x'.repeat(8193)}\r\n`,
      413,
      'body_too_large',
    ],
  ];
  for (const [sent, status, error] of cases) {
    const answer = `${await (await raw.open()).write(sent).rest()}`;
    t.match(answer, new RegExp(`^HTTP/1.1 ${status} .*no-store.*"error":"${error}"`, 's'));
  }
});

t.test('a full directory refuses newcomers, takes updates, and shows in the monitor', async (t) => {
  const daemon = await startWithPresence(t, { max_presence_records: 1, log_level: 'trace' });
  const first = signedPost();
  t.equal(await daemon.post(first), 'ok');
  t.has(await daemon.call('POST', '/v1/presence', signedPost()), {
    status: 500,
    error: 'store_failed',
  });
  t.equal(await daemon.post(first), 'ok');
  await daemon.lookUp(id);
  t.has(await daemon.metrics(), {
    presence_records: 1,
    'presence_requests_total{route="post",outcome="ok"}': 2,
    'presence_requests_total{route="post",outcome="store_failed"}': 1,
    'presence_requests_total{route="lookup",outcome="not_found"}': 1,
    'presence_requests_total{route="get",outcome="ok"}': 0,
  });
  t.match(await (await daemon.get('/')).text(), '1 of 1 records; 3 posts and 1 lookups');
  t.equal(daemon.logs().length, 1, 'nothing is logged, even at trace');
});

t.test('an address gets 240 posts, and more when its minute is over', async (t) => {
  const presence_bind_addr = `127.0.0.1:${await freePort()}`;
  const { clock } = await startOnFakeClock(t, { presence_bind_addr });
  const api = presenceApi(`http://${presence_bind_addr}`);
  await inParallel(4, 239, () => api.post({}));
  t.strictSame([await api.post({}), await api.post({})], ['invalid_id', 'rate_limited']);
  t.equal(await api.lookUp(id), 'not_found', 'lookups are counted apart');
  clock.advance(60_000);
  const nowSeconds = clock.wallMs() / 1000;
  const outcomes = [0, 1, 630, 631].map((ahead) =>
    api.post(signedPost({ exp: nowSeconds + ahead })),
  );
  t.strictSame(await Promise.all(outcomes), ['expired', 'ok', 'ok', 'exp_too_far']);
});

t.test('the sender is the rightmost address that is no trusted proxy', async (t) => {
  const sender = (remoteAddress, chain) =>
    senderOf({ socket: { remoteAddress }, headers: { 'x-forwarded-for': chain } }, ['10.0.0.0/8']);
  t.equal(sender('192.0.2.1', '1.1.1.1'), '192.0.2.1');
  t.equal(sender('::ffff:10.0.0.1', '1.1.1.1, 2.2.2.2 ,10.0.0.2'), '2.2.2.2');
  t.equal(sender('10.0.0.1', '1.1.1.1, [2001:DB8::1]:80'), '2001:db8::1');
  t.equal(sender('10.0.0.1', '1.1.1.1, junk, 10.0.0.2'), '10.0.0.2');
  t.equal(sender('10.0.0.1', undefined), '10.0.0.1');
});

t.test('a denied address is closed, and one address cannot take every slot', async (t) => {
  const daemon = await startWithPresence(t, { denied_addresses: ['127.0.0.9'] });
  await t.rejects(daemon.lookUp(id, { localAddress: '127.0.0.9' }));
  const raw = new Dialler(t, daemon.presencePort);
  await inParallel(1, 256, () => raw.open('127.0.0.8'));
  await t.rejects(daemon.lookUp(id, { localAddress: '127.0.0.8' }));
  t.equal(await daemon.lookUp(id), 'not_found');
});

t.test("the guide's nginx block serves it under /api", needs('nginx', 'openssl'), async (t) => {
  const cwd = scratch(t);
  const port = await freePort();
  const daemon = await startWithPresence(t, {
    trusted_proxies: ['127.0.0.1'],
    denied_addresses: ['127.0.0.9'],
  });
  const { cert } = await selfSigned(cwd);
  const block = /```nginx\n(.+?)```/s
    .exec(readFileSync(inProject('SELF-HOSTING.md'), 'utf8'))[1]
    .replace('443', `127.0.0.1:${port}`)
    .replace('9602', daemon.presencePort)
    .replaceAll('/etc/letsencrypt/live/relay.example.org', cwd);
  startNginx(t, cwd, block);

  const api = presenceApi(`https://127.0.0.1:${port}/api`, {
    ca: readFileSync(cert),
  });
  const post = signedPost();
  t.equal(await until(() => api.post(post).catch(() => false)), 'ok');
  t.has(await api.call('GET', `/v1/presence/${post.id}`), { blob: post.blob });
  const disguised = { localAddress: '127.0.0.9', headers: { 'x-forwarded-for': '192.0.2.1' } };
  t.equal(await api.lookUp(post.id, disguised), 'denied', 'the daemon sees the real caller');
  t.equal(readFileSync(join(cwd, 'access.log'), 'utf8'), '');
});

t.test('a reloaded request timeout reaches the listener', async (t) => {
  const daemon = await startWithPresence(t, { request_timeout_seconds: 3600 });
  await reload(daemon, { request_timeout_seconds: 1 });
  const slow = await new Dialler(t, daemon.presencePort).open();
  slow.write('POST /v1/presence HTTP/1.1\r\n');
  t.match(`${await slow.rest()}`, /^HTTP\/1.1 408/);
});

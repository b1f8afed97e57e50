import t from 'tap';
import { startOnFakeClock } from '../../support/in-process.js';
import { FakeClock } from '../../support/fake-clock.js';
import {
  newPresenceId,
  presenceApi,
  signedPost,
  startWithPresence,
} from '../../support/presence.js';
import { inParallel, until } from '../../support/wait.js';
import { Dialler, freePort } from '../../support/wire.js';

const PROXIED = { trusted_proxies: ['127.0.0.1'] };
const forwardedFor = (ip) => ({ headers: { 'x-forwarded-for': ip } });

t.test('a full directory displaces the oldest record of the /48 with the most', async (t) => {
  const daemon = await startWithPresence(t, { ...PROXIED, max_presence_records: 66 });
  const early = signedPost();
  const crowd = Array.from({ length: 65 }, () => signedPost());
  await daemon.post(early, forwardedFor('192.0.2.1'));
  for (const [i, post] of crowd.entries())
    await daemon.post(post, forwardedFor(`2001:db8:1:${i}::1`));
  t.equal(await daemon.post(signedPost(), forwardedFor('2001:db8:1::2')), 'store_failed');
  t.equal(await daemon.post(signedPost(), forwardedFor('192.0.2.2')), 'ok');
  t.equal(await daemon.post(signedPost(), forwardedFor('192.0.2.3')), 'store_failed');
  t.equal(await daemon.lookUp(early.id), early.blob);
  t.equal(await daemon.lookUp(crowd[0].id), 'not_found');
  t.has(await daemon.metrics(), {
    presence_records: 66,
    'displacements_total{table="presence_records"}': 1,
  });
});

t.test('a newcomer gets a connection when eight addresses have taken them all', async (t) => {
  const daemon = await startWithPresence(t, { request_timeout_seconds: 999 });
  const raw = new Dialler(t, daemon.presencePort);
  const light = await raw.open('127.0.0.2');
  await inParallel(1, 2048, (i) => raw.open(`127.0.6.${1 + (i % 8)}`));
  t.equal(await daemon.lookUp(newPresenceId()), 'not_found');
  t.equal(light.ended, false);
});

t.test("a proxy's connections count for the callers behind it", async (t) => {
  const daemon = await startWithPresence(t, { ...PROXIED, request_timeout_seconds: 999 });
  const raw = new Dialler(t, daemon.presencePort);
  const unfinished = async (ip) =>
    (await raw.open()).write(
      `POST /v1/presence/lookup HTTP/1.1\r\nX-Forwarded-For: ${ip}\r\nContent-Length: 9\r\n\r\n`,
    );
  const light = await unfinished('192.0.2.1');
  const crowd = [];
  await inParallel(1, 2047, async (i) => crowd.push(await unfinished(`2001:db8:1:${i}::1`)));
  await daemon.metrics();
  t.equal(await daemon.lookUp(newPresenceId()), 'not_found');
  t.ok(await until(() => crowd[0].ended));
  t.equal(light.ended, false);
});

t.test('answers count in the budget and the reply quota, and stop with the reserve', async (t) => {
  const presence_bind_addr = `127.0.0.1:${await freePort()}`;
  const settings = { presence_bind_addr, relay_monthly_bytes: 1e6, per_ip_reply_bytes: 3000 };
  const { relay } = await startOnFakeClock(t, settings, new FakeClock(Date.now()));
  const api = presenceApi(`http://${presence_bind_addr}`);
  const post = signedPost();
  await api.post(post);

  const before = relay.budget.usedBytes;
  const raw = await new Dialler(t, Number(presence_bind_addr.split(':')[1])).open();
  const answer = await raw
    .write(`GET /v1/presence/${post.id} HTTP/1.1\r\nConnection: close\r\n\r\n`)
    .rest();
  const counted = relay.budget.usedBytes - before;
  t.ok(
    counted >= answer.length + 5 * 66 && counted < answer.length + 600,
    `${counted} for ${answer.length}`,
  );
  t.equal(await api.lookUp(post.id), 'rate_limited');

  relay.budget.spend(relay.budget.leftBytes);
  t.equal(await api.post(post), 'ok');
  relay.budget.spend(relay.budget.leftWithReserveBytes);
  await t.rejects(api.post(post));
});

t.test("while paced, a proxy's broken requests do not lock out those behind it", async (t) => {
  const presence_bind_addr = `127.0.0.1:${await freePort()}`;
  const settings = { ...PROXIED, presence_bind_addr, relay_monthly_bytes: 10e9 };
  const clock = new FakeClock(Date.UTC(2030, 5, 2));
  const { relay } = await startOnFakeClock(t, settings, clock);
  relay.budget.spend(5e9);
  clock.advance(1000);
  const raw = new Dialler(t, Number(presence_bind_addr.split(':')[1]));
  const isAnswered = async () =>
    (await (await raw.open()).write('broken\r\n\r\n').rest()).length > 0;
  await until(async () => !(await isAnswered().finally(() => raw.hangUp())), 30_000, 0);
  const api = presenceApi(`http://${presence_bind_addr}`);
  t.equal(await api.lookUp(newPresenceId(), forwardedFor('192.0.2.1')), 'not_found');
});

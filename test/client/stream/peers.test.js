// Streams between real peers, through the real daemon.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';
import { buffer, text } from 'node:stream/consumers';
import { Identity, keyIdOf } from 'nodera-rendezvous';
import t from 'tap';
import { startBinary } from '../../support/binary.js';
import { startMonitored } from '../../support/monitor.js';
import { RAW, echo, exchange, newWorld } from '../../support/peers.js';
import { newId, newSigner, signedPeer } from '../../support/records.js';
import { until } from '../../support/wait.js';
import { Dialler, freePort } from '../../support/wire.js';

/** An identity whose id does not come from its key, like one that was stored earlier. */
const withId = (id = newId()) => Object.assign(Identity.generate(), { id });
const sayWho = (stream, source) => stream.resume().end(source);
const whoAmI = (guest, host, options) => exchange(guest.dial(host, options), '');
const echoes = async (stream, words) =>
  stream.write(words) && `${await once(stream, 'data')}` === words;

t.test('a new id is a version 8 UUID that proves its key, at the daemon too', async (t) => {
  const daemon = await startBinary(t);
  const { peer, namespace } = newWorld(t, daemon.route);
  const owner = peer();
  t.match(owner.id, /^.{12}8...[89ab]/);
  t.equal(await daemon.register(signedPeer(newSigner(owner.id), namespace)), 'identity-mismatch');
  await t.resolves(owner.register());
});

t.test('a stranger can neither answer for a host nor call in the name of another', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const [host, guest] = [peer(), peer()];
  const tokens = [];
  const impostor = peer({ identity: withId(host.id) });
  await impostor.listen(echo, { accept: (_source, token) => tokens.push(token) > 0 });
  await t.rejects(guest.dial(host.id, { token: Buffer.from('secret') }), {
    name: 'StreamError',
    reason: 'wrong-key',
  });
  t.strictSame(tokens, []);
  await impostor.close();

  await host.listen(sayWho);
  t.equal(await whoAmI(guest, host.id), guest.id);
  await t.rejects(peer({ identity: withId(guest.id) }).dial(host.id), {
    reason: 'identity-mismatch',
  });
});

t.test('any other id is checked against its record, with at most 5 lookups in a row', async (t) => {
  const daemon = await startMonitored(t);
  const { peer } = newWorld(t, daemon.route);
  const [host, listed, unlisted] = [1, 2, 3].map(() => peer({ identity: withId() }));
  await host.listen(sayWho);
  await t.rejects(listed.dial(host.id), { reason: 'no-record' });
  await Promise.all([host.register(), listed.register()]);
  t.equal(await whoAmI(listed, host.id), listed.id);

  const record = (await unlisted.discover()).find(({ id }) => id === host.id);
  const discoveries = async () =>
    (await daemon.metrics())['requests_total{type="discover",outcome="served"}'];
  const before = await discoveries();
  t.equal(await whoAmI(unlisted, record), keyIdOf(unlisted.identity.publicKey));
  await t.rejects(peer({ identity: withId(listed.id) }).dial(record), {
    reason: 'identity-mismatch',
  });
  t.equal(await discoveries(), before + 2, 'each unknown caller is looked for at once');
  const startedMs = performance.now();
  for (let i = 0; i < 20; i++) await whoAmI(unlisted, record);
  t.ok((await discoveries()) - before <= 5 + (performance.now() - startedMs) / 2000);
});

t.test('accept decides by token, and a raw peer is told apart', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const [host, rawHost, guest] = [peer(), peer(), peer()];
  await host.listen(sayWho, { accept: async (_source, token) => `${token}` === 'open' });
  await t.rejects(guest.dial(host.id), { reason: 'denied' });
  t.equal(await whoAmI(guest, host.id, { token: Buffer.from('open') }), guest.id);

  await rawHost.listen(echo, RAW);
  await t.rejects(guest.dial(rawHost.id), { name: 'ProtocolError', message: /raw: true/ });
  const warned = once(host, 'warning');
  t.equal(await exchange(guest.dial(host.id, RAW), 'GET / HTTP/1.1').catch(() => ''), '');
  t.match(await warned, [{ message: /raw: true/ }]);
});

t.test('both directions cross many byte ceilings whole', async (t) => {
  const daemon = await startMonitored(t, { reservation_max_bytes: 300_000 });
  const { peer } = newWorld(t, daemon.route);
  const host = peer();
  await host.listen(echo);
  const data = randomBytes(6 << 20);
  t.ok(data.equals(await buffer((await peer().dial(host.id)).end(data))));
  t.ok((await daemon.metrics())['requests_total{type="connect",outcome="served"}'] > 20);
});

t.test(
  'in a drain, a stream follows its host to a relay that it did not know, with no gap',
  async (t) => {
    const [first, second] = [await startBinary(t), await startBinary(t)];
    const { peer } = newWorld(t, first.route, second.route);
    const host = peer();
    await host.listen(echo);
    const stream = await peer({ relays: [first.route] }).dial(host.id);
    const routes = new Set();
    stream.on('path', () => routes.add(stream.route)).on('error', () => {});
    t.equal(await first.stop(), 0);
    t.notMatch(first.program.stderr, 'drain-timeout');
    t.ok(await echoes(stream, 'moved'));
    t.notOk(routes.has(undefined));
    t.equal(stream.route, second.route);
    stream.destroy();
  },
);

t.test('a stream outlives a killed relay', async (t) => {
  const settings = { bind_addr: `127.0.0.1:${await freePort()}` };
  const daemon = await startBinary(t, settings);
  const { peer } = newWorld(t, daemon.route);
  const host = peer();
  await host.listen(echo);
  const stream = await peer().dial(host.id);
  await daemon.stop('SIGKILL');
  stream.end('written meanwhile');
  await startBinary(t, settings);
  t.equal(await text(stream), 'written meanwhile');
});

t.test('connect goes direct with a willing host, and then needs no relay', async (t) => {
  const daemon = await startMonitored(t);
  const { peer } = newWorld(t, daemon.route);
  const [shy, willing, guest] = [peer(), peer(), peer()];
  await Promise.all([shy.listen(echo), willing.listen(echo, { direct: true })]);
  const [relayed, moved] = [await guest.connect(shy.id), await guest.connect(willing.id)];
  const dialled = await guest.dial(willing.id);
  await until(() => moved.direct);
  await until(async () => (await daemon.metrics()).circuits === 2);
  t.strictSame([relayed.direct, dialled.direct, shy.port], [false, false, undefined]);
  t.has(await daemon.metrics(), { 'requests_total{type="punch",outcome="served"}': 0 });
  for (const stream of [relayed.stream, dialled]) stream.destroy();
  await daemon.stop('SIGKILL');
  t.equal(await exchange(moved.stream, 'no relay'), 'no relay');
});

t.test('silent connections to the direct port do not keep a caller out', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const host = peer();
  await host.listen(echo, { direct: true, port: await freePort() });
  const strangers = new Dialler(t, host.port);
  const oldest = await strangers.open();
  for (let i = 0; i < 256; i++) await strangers.open();
  t.equal((await oldest.rest()).length, 0);
  t.equal(await exchange(peer().dial(host.id), 'in'), 'in');
});

t.test('a search whose addresses cannot be listed leaves no port open', async (t) => {
  const { peer } = newWorld(t, (await startBinary(t)).route);
  const host = peer();
  await host.listen(echo, { direct: true });
  const listeners = () =>
    process.getActiveResourcesInfo().filter((kind) => kind === 'TCPServerWrap').length;
  const before = listeners();
  const listings = t.capture(os, 'networkInterfaces', () => assert.fail('netlink is denied'));
  syncBuiltinESMExports();
  t.teardown(() => syncBuiltinESMExports(listings.restore()));
  const { stream } = await peer().connect(host.id);
  await until(() => listings().length > 0);
  await t.resolves(until(() => listeners() <= before));
  stream.destroy();
});

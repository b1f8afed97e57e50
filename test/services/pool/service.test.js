// Three real daemons and a real store, acting as one service.
import { randomBytes } from 'node:crypto';
import t from 'tap';
import { Legs } from '#dist/services/pool/legs.js';
import { field } from '#dist/wire/fields.js';
import { encodePacket } from '#dist/wire/frame.js';
import { scratch } from '../../support/binary.js';
import { selfSigned } from '../../support/certificate.js';
import { needs } from '../../support/needs.js';
import {
  STORE,
  newStore,
  poolSettings,
  seesMembers,
  startMember,
  startPool,
} from '../../support/pool.js';
import { sip } from '../../support/queues.js';
import { newId, newNamespace, newSigner, signedPeer } from '../../support/records.js';
import { sleep, until } from '../../support/wait.js';
import { REQUEST, fakeService } from '../../support/wire.js';

const WITH_STORE = needs(STORE);
const HOME = '127.0.77.2';
const AWAY = '127.0.77.3';
const pages = (members, ns) =>
  Promise.all(members.map(async (member) => (await member.discover(ns)).records));
const allList = (members, ns, ...records) =>
  until(async () =>
    (await pages(members, ns)).every((page) => JSON.stringify(page) === JSON.stringify(records)),
  );

t.test(
  'members share one directory: records, departures, bindings and replays',
  WITH_STORE,
  async (t) => {
    const { members } = await startPool(t);
    const [a, b, c] = members;
    const ns = newNamespace();
    const peer = newSigner();
    const first = signedPeer(peer, ns);
    await a.register(first);
    await allList(members, ns, first);
    t.equal(await b.register(signedPeer(newSigner(peer.id), newNamespace())), 'identity-mismatch');
    t.equal(await b.register(signedPeer(peer, ns, { event: 'unregister' })), 'admitted');
    await allList(members, ns);
    t.equal(await c.register(first), 'stale-record');
    t.equal(await a.register(signedPeer(newSigner(peer.id), ns)), 'admitted');

    for (let race = 0; race < 20; race++) {
      const world = newNamespace();
      const id = newId();
      const records = members.map(() => signedPeer(newSigner(id), world));
      await Promise.all(members.map((member, i) => member.register(records[i])));
      const agreed = async () =>
        new Set((await pages(members, world)).map((page) => JSON.stringify(page))).size === 1;
      await until(agreed);
      t.equal((await a.discover(world)).records.length, 1, 'one winner everywhere');
    }
  },
);

t.test('a call crosses members, with half-close and a byte limit', WITH_STORE, async (t) => {
  const { members } = await startPool(t, 3, { reservation_max_bytes: 3_000_001 });
  const [a, b, c] = members;
  const polite = await a.circuit({ via: b });
  const data = randomBytes(4 << 20);
  polite.caller.socket.end(data.subarray(0, 2 << 20));
  t.ok((await polite.host.rest()).equals(data.subarray(0, 2 << 20)));
  polite.host.socket.end('answer');
  t.equal(`${await polite.caller.rest()}`, 'answer');

  const greedy = await a.circuit({ via: c });
  greedy.caller.write('x');
  await greedy.host.read(1);
  greedy.host.write(data);
  const crossed = await greedy.caller.rest();
  t.ok(crossed.length >= 3_000_000 && crossed.length <= 3_000_000 + 65_536);
  t.ok(crossed.equals(data.subarray(0, crossed.length)));
  t.has(await a.metrics(), {
    'circuit_ends_total{reason="byte-limit"}': 1,
    'circuit_ends_total{reason="remote-closed"}': 1,
  });
  await c.logged('byte-limit');
  const crossing = await b.metrics();
  t.equal(crossing['pool_legs_total{outcome="bridged"}'], 1);
  t.equal(
    (crossing.budget_used_bytes / (2 << 20)).toFixed(1),
    '1.1',
    'once, with headers and acks',
  );
});

t.test(
  'callers at every member all reach a host that roams, and spend no quota of others',
  WITH_STORE,
  async (t) => {
    const limits = { per_ip_request_quota: 3, per_ip_query_quota: 3, max_connections_per_ip: 40 };
    const { members } = await startPool(t, 3, limits);
    const ns = newNamespace();
    const id = newId();
    const heard = new Set();
    let host = await members[0].reserve(ns, id, HOME);
    const callers = Array.from({ length: 30 }, async (_, i) =>
      (await members[i % 3].dial(ns, id, `127.0.5.${i + 1}`)).write([i]),
    );
    for (let turn = 1; turn <= callers.length; turn++) {
      await host.next();
      heard.add((await host.read(1))[0]);
      await sleep(5);
      host = await members[turn % 3].reserve(ns, id, HOME);
    }
    t.strictSame([heard.size, host.grant.accepted], [30, true]);
  },
);

t.test("legs do not count against a member's connections", WITH_STORE, async (t) => {
  const [a, b] = (await startPool(t, 2, { max_connections_per_ip: 2 })).members;
  for (let i = 1; i <= 5; i++) await a.circuit({ via: b, from: `127.0.6.${i}` });
  t.equal((await a.metrics()).circuits, 5);
});

t.test(
  'the registered address is preferred, and waited for, across members',
  WITH_STORE,
  async (t) => {
    const { members } = await startPool(t);
    const [a, b, c] = members;
    const ns = newNamespace();
    const peer = newSigner();
    const own = await a.reserve(ns, peer.id, HOME);
    const record = signedPeer(peer, ns);
    await b.register(record, HOME);
    await allList(members, ns, record);
    await c.register(record, AWAY);
    const stranger = await c.reserve(ns, peer.id, AWAY);
    await c.dial(ns, peer.id);
    t.equal((await own.next()).type, 'incoming');
    await c.dial(ns, peer.id);
    await until(async () => (await c.metrics()).waiting_calls === 1);
    t.equal((await (await b.reserve(ns, peer.id, HOME)).next()).type, 'incoming');
    t.equal(stranger.buffered, 0);
    t.equal((await (await c.dial(ns, newId())).next()).detail, 'no-reservation');
  },
);

t.test(
  'peers that punch at once through different members get one go-signal',
  WITH_STORE,
  async (t) => {
    const { members } = await startPool(t);
    const ns = newNamespace();
    const placements = members.flatMap((a) =>
      members.flatMap((b) => members.map((c) => [a, b, c])),
    );
    for (const [holderAt, firstSenderAt, secondSenderAt] of placements) {
      const ids = [newId(), newId()];
      const holders = [await members[0].reserve(ns, ids[0]), await holderAt.reserve(ns, ids[1])];
      const senders = [await firstSenderAt.open(), await secondSenderAt.open()];
      const candidates = [{ kind: 'public', address: '192.0.2.1:1', priority: 1 }];
      await sleep(50);
      senders.forEach((wire, side) =>
        wire.send('punch', {
          namespace: ns,
          source: ids[side],
          target: ids[1 - side],
          candidates,
          goSignalMs: 0,
        }),
      );
      const [left, right] = await Promise.all(holders.map((holder) => holder.next()));
      t.match(left, { goSignalMs: right.goSignalMs, candidates });
    }
  },
);

t.test(
  'a leg needs the secret, and the name of the member that it is for',
  WITH_STORE,
  async (t) => {
    const { members, settings } = await startPool(t, 1);
    const namespace = newNamespace();
    const target = newId();
    const holder = await members[0].reserve(namespace, target);
    const noise = encodePacket(0xf001, [field.bytes(1, randomBytes(99))], REQUEST);
    t.equal((await (await members[0].open()).write(noise).next()).detail, 'denied');
    const request = { member: 'another', ticket: 1, pair: { namespace, source: target, target } };
    const legs = new Legs(Buffer.from(settings.pool_secret_hex, 'hex'), 'test');
    await t.rejects(legs.open(members[0].route, request), /closed without an answer/);
    t.equal(holder.buffered, 0);
  },
);

t.test('a wrong pool_route is named in the log', WITH_STORE, async (t) => {
  const { members, settings } = await startPool(t, 1);
  const pool_route = await fakeService(t, (wire) => wire.write('HTTP/1.1 400 Bad Request'));
  const lost = await startMember(t, { ...settings, pool_route });
  const ns = newNamespace();
  const id = newId();
  await lost.reserve(ns, id);
  await members[0].dial(ns, id);
  t.match(await members[0].logged(pool_route), { level: 50, reason: 'pool-leg' });
});

t.test('rediss:// works with a trusted certificate only', needs(STORE, 'openssl'), async (t) => {
  const { cert, key } = await selfSigned(scratch(t));
  const tls = ['--tls-cert-file', cert, '--tls-key-file', key, '--tls-auth-clients', 'no'];
  const store = await (
    await newStore(t, (port) => ['--port', '0', '--tls-port', port, ...tls])
  ).start();
  const settings = poolSettings({ url: store.url.replace('redis:', 'rediss:') });
  const trusting = { env: { NODE_EXTRA_CA_CERTS: cert } };
  const members = [
    await startMember(t, settings, trusting),
    await startMember(t, settings, trusting),
  ];
  t.ok(await seesMembers(members));
  t.match(await (await startMember(t, settings)).logged('store is down'), { cause: /self-signed/ });
});

t.test('calls are served in order of arrival, wherever each waits', WITH_STORE, async (t) => {
  const { members } = await startPool(t);
  const ns = newNamespace();
  const id = newId();
  const heard = [];
  (await members[0].reserve(ns, id)).close();
  for (const [i, at] of [1, 0, 2, 0, 1, 0].entries()) {
    const caller = await members[at].dial(ns, id);
    caller.write([i]);
    await sleep(100);
  }
  while (heard.length < 6) {
    const host = await members[0].reserve(ns, id);
    await host.next();
    heard.push((await host.read(1))[0]);
  }
  t.strictSame(heard, [0, 1, 2, 3, 4, 5]);
});

t.test('a slow forwarder still delivers all that the holder let through', WITH_STORE, async (t) => {
  const { members, settings } = await startPool(t, 1, { reservation_max_bytes: 1_200_000 });
  const slow = await startMember(t, { ...settings, relay_bytes_per_second: 200_000 });
  const { host, caller } = await members[0].circuit({ via: slow });
  host.write(Buffer.alloc(2 << 20));
  await members[0].logged('byte-limit');
  const chatter = setInterval(() => caller.write('.'), 100);
  t.teardown(() => clearInterval(chatter));
  const { length } = await caller.rest();
  t.ok(length >= 1_200_000);
  t.has(await members[0].metrics(), { 'relayed_bytes_total{direction="to_caller"}': length });
});

t.test('members agree on the order of pages, and on what is displaced', WITH_STORE, async (t) => {
  const { members } = await startPool(t, 2, {
    max_records_per_namespace: 70,
    discover_page_limit: 100,
  });
  const [a, b] = members;
  const ns = newNamespace();
  for (let i = 0; i < 70; i++) await a.register(signedPeer(newSigner(), ns), AWAY);
  await allList(members, ns, ...(await a.discover(ns)).records);
  const newcomer = signedPeer(newSigner('f'.repeat(32)), ns);
  t.equal(await b.register(newcomer, HOME), 'admitted');
  const { records } = await b.discover(ns);
  t.same([records.length, records[1]], [70, newcomer]);
  t.ok(await allList(members, ns, ...records));
});

t.test('across members too, a caller pays for both legs', WITH_STORE, async (t) => {
  const [a, b] = (await startPool(t, 2, { max_connections_per_ip: 4 })).members;
  const ns = newNamespace();
  const id = newId();
  for (let i = 0; i < 2; i++) {
    const host = await a.reserve(ns, id, HOME);
    await b.dial(ns, id, AWAY);
    await host.next();
  }
  for (let i = 0; i < 4; i++) t.equal((await a.reserve(ns, newId(), HOME)).grant.accepted, true);
  for (const member of [a, b]) t.equal(await member.discover(ns, AWAY), undefined);
});

t.test('a slow reader at one member is not idle at the other', WITH_STORE, async (t) => {
  const { members } = await startPool(t, 2, { circuit_idle_timeout_seconds: 5 });
  for (const [reader, writer] of [
    ['host', 'caller'],
    ['caller', 'host'],
  ]) {
    const circuit = await members[0].circuit({ via: members[1] });
    sip(t, circuit[reader], 200_000);
    circuit[writer].write(Buffer.alloc(3 << 20));
  }
  await sleep(8000);
  for (const member of members) t.has(await member.metrics(), { circuits: 2 });
  t.notMatch(members[0].program.stderr + members[1].program.stderr, 'idle-timeout');
});

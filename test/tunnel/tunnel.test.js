// share and join, as real programs.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { Identity, Peer, keyIdOf } from 'nodera-rendezvous';
import t from 'tap';
import {
  TUNNEL_NETWORK,
  formatInvite,
  genesisHashOf,
  parseInvite,
  worldOf,
} from '#dist/tunnel/invite.js';
import { BINARY, launch, runBinary, scratch, startBinary } from '../support/binary.js';
import { startMonitored } from '../support/monitor.js';
import { needs } from '../support/needs.js';
import { startJoin, startService, startShare, startTunnel } from '../support/tunnel.js';
import { inParallel, sleep, until } from '../support/wait.js';
import { Dialler, freePort } from '../support/wire.js';

const RELAYED = ['--no-direct'];
const echo = (socket) => socket.pipe(socket);

async function setUp(t, serve, flags = RELAYED) {
  const relay = await startMonitored(t);
  const { host, guest } = await startTunnel(t, await startService(t, serve), [relay.route], flags);
  return { relay, host, guest, local: new Dialler(t, guest.port) };
}

const echoes = (wire, words) => wire.reaches(wire, words);

t.test('an invite reads alike however it was pasted, and any damage is named', async (t) => {
  const [{ id, publicKey }, secret] = [Identity.generate(), randomBytes(16)];
  const common = { relays: ['a.example:1', '[::1]:2'], id, secret };
  const kinds = [
    { publicKey, genesisHash: genesisHashOf(secret) },
    { genesisHash: randomBytes(32) },
  ];
  const invites = [TUNNEL_NETWORK, 'ab'.repeat(16)].flatMap((networkId) =>
    kinds.map((kind) => ({ ...common, ...kind, networkId })),
  );
  for (const invite of invites) {
    const text = formatInvite(invite);
    const hexAt = text.lastIndexOf('/') + 1;
    const shouted = text.slice(0, hexAt) + text.slice(hexAt).toUpperCase();
    for (const pasted of [
      text,
      ` <${text}>\r\n`,
      `\ufeff"${text}".`,
      shouted,
      `\u2068(${text.replace(/.{30}/g, '$&\u200b\u00ad')})\u2069!`,
      `**${text}**\u3002`,
      text.replace(/.{60}/g, '$&\n'),
    ])
      t.strictSame(parseInvite(pasted), invite);
    const damaged = [...text.slice(hexAt)].flatMap((digit, i) => [
      text.slice(0, hexAt + i),
      text.slice(0, hexAt + i) + (digit === '0' ? '1' : '0') + text.slice(hexAt + i + 1),
    ]);
    const causeOf = (each) => {
      try {
        return parseInvite(each);
      } catch (error) {
        return error.message;
      }
    };
    t.strictSame(
      [...new Set(damaged.map(causeOf))],
      ['the invite is damaged or cut short: copy all of it again'],
    );
  }
  t.throws(() => parseInvite('relay.example:1'), /starts with nodera:/);
});

t.test('200 connections at once, and 1000 in a row, take one circuit', async (t) => {
  const { relay, local } = await setUp(t, echo);
  const open = await Promise.all(Array.from({ length: 200 }, () => local.open()));
  t.notOk((await Promise.all(open.map((wire, i) => echoes(wire, `number ${i}`)))).includes(false));
  let whole = 0;
  await inParallel(1, 1000, async (i) => {
    const wire = await local.open();
    wire.socket.end(`${i}`);
    if (`${await wire.rest()}` === `${i}`) whole++;
  });
  t.equal(whole, 1000);
  t.has(await relay.metrics(), { 'requests_total{type="connect",outcome="served"}': 1 });
});

t.test('a stalled connection is held back, and holds up no other', async (t) => {
  const sockets = [];
  const { local } = await setUp(t, (socket) => sockets.push(socket) > 1 && echo(socket));
  const stalled = await local.open();
  const data = randomBytes(48 << 20);
  stalled.socket.end(data);
  await until(() => sockets.length === 1);
  await sleep(1000);
  t.ok(await echoes(await local.open(), 'not held up'));
  t.ok(stalled.socket.writableLength > 0);
  echo(sockets[0]);
  t.ok((await stalled.rest()).equals(data));
});

t.test('a reset at either end is a reset at the other', async (t) => {
  const sockets = [];
  const { local } = await setUp(t, (socket) => sockets.push(socket.resume()));
  for (const side of [0, 1]) {
    const { socket } = await local.open();
    const ends = [socket, await until(() => sockets.pop())];
    ends[side].resetAndDestroy();
    t.match(await once(ends[1 - side], 'error'), [{ code: 'ECONNRESET' }]);
  }
});

t.test('a service that is down resets the connection, and share says so', async (t) => {
  const { host, guest } = await startTunnel(t, await freePort(), [(await startBinary(t)).route]);
  t.equal((await (await new Dialler(t, guest.port).open()).rest()).length, 0);
  t.ok(
    await until(() =>
      /cannot reach the service at localhost:\d+: .*ECONNREFUSED/.test(host.stderr),
    ),
  );
});

t.test('knowing the key and the world is not enough to get in', async (t) => {
  const { host } = await setUp(t, () => t.fail('the service was called'), []);
  const invite = parseInvite(host.invite);
  const stranger = new Peer(worldOf(invite));
  for (const token of [undefined, randomBytes(16)])
    await t.rejects(stranger.connect(keyIdOf(invite.publicKey), { token }), { reason: 'denied' });
});

t.test('both ends say who is connected and how, and who has left', async (t) => {
  const { host, guest, local } = await setUp(t, echo, []);
  const line = (role) =>
    new RegExp(
      `^${role} [0-9a-f]{8}: direct \\S+, [\\d.]+ ms, \\d+ B in, \\d+ B out, 0 open$`,
      'm',
    );
  await until(() => line('guest everyone').test(host.stderr) && line('host').test(guest.stderr));
  t.ok(await echoes(await local.open(), 'direct'));
  t.equal(await guest.stop('SIGINT'), 0);
  t.ok(await until(() => /^guest everyone \w{8}: left/m.test(host.stderr)));
  t.notMatch(host.stderr + guest.stderr, host.invite.slice(-40));
});

t.test('on a terminal, the status is one live line', needs('script'), async (t) => {
  const { host } = await setUp(t, echo);
  const command = `exec ${BINARY} join ${host.invite} --listen 0`;
  const terminal = launch(t, ['script', '-qfc', command, '/dev/null']);
  t.ok(await until(() => terminal.stdout.split('\r\x1b[Khost ').length > 3));
  t.match(terminal.stdout, /listening on 127\.0\.0\.1:\d+\r\n/);
  terminal.child.stdin.write('\x03');
  await terminal.exited;
});

t.test('a connection that comes while the host is away waits for it', async (t) => {
  const start = [
    await startService(t, echo),
    [(await startBinary(t)).route],
    ['--key', join(scratch(t), 'key')],
  ];
  let host = await startShare(t, ...start);
  const guest = await startJoin(t, host.invite);
  for (const [signal, noticed] of [
    ['SIGTERM', 'waiting for the host'],
    ['SIGKILL', 'no path'],
  ]) {
    await host.stop(signal);
    await until(() => guest.stderr.includes(noticed));
    const echoed = echoes(await new Dialler(t, guest.port).open(), 'patient');
    host = await startShare(t, ...start);
    t.ok(await echoed, signal);
  }
});

t.test('mistakes are exit 1, with the cause', async (t) => {
  const networkId = 'ab'.repeat(16);
  const { route } = await startBinary(t, { allowed_network_ids: [networkId] });
  const service = await startService(t, echo);
  const { invite } = await startShare(t, service, [route], ['--network', networkId]);
  for (const [args, stderr] of [
    [['share', '80'], /--relay/],
    [['join', 'invite.txt'], /--invite-file.+starts with nodera:\/\/\n/],
    [['join', invite, '--only', '1', '2/udp'], /its own --only/],
    [['shar', '80'], /the commands are share, join/],
    [['share', '--relay', route, 'web'], /web is not a port/],
    [['share', '80', '--relay', 'relay:port'], /--relay takes host/],
    [['share', '1-65', '--relay', route], /64 ports at most/],
    [['share', '80', '--relay', route, '10.0.0.1:80/tcp'], /80 is given twice/],
    [['join', invite, '--only', '1/udp'], /does not share 1\/udp/],
    [['join', '--invite-file', invite], /^[^/]*takes the name of one/],
    [['share', '80', '--relay', route], /serves only some networks.+--network/],
    [['share', '80', '--relay', `127.0.0.1:${await freePort()}`], /nothing listens on that port/],
    [['join', invite.slice(0, 50), invite.slice(50)], /EADDRINUSE.+--listen/],
    [
      ['join', formatInvite({ ...parseInvite(invite), genesisHash: randomBytes(32) })],
      /is not sharing/,
    ],
    [
      ['join', formatInvite({ ...parseInvite(invite), secret: randomBytes(16) })],
      /does not accept this invite/,
    ],
  ])
    t.match(await runBinary(t, args), { code: 1, stdout: /^$/, stderr });
});

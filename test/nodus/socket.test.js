import { once } from 'node:events';
import { connect } from 'node:net';
import t from 'tap';
import { INCOMING, RELAY_ONLY } from '#dist/nodus/protocol/messages.js';
import { inParallel, until } from '../support/wait.js';
import { newAccount } from './support/peers.js';
import { MIB, startNodus, startOnFakeClock } from './support/relay.js';
import { Socket } from './support/socket.js';

const MONITORED = { metrics_bind_addr: '127.0.0.1:0' };
const nested = (depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth));
const offer = (from, to, sdp = 'v=0') => ({ from_peer: from.id, to_peer: to.id, sdp });

/** The start of a masked text frame that claims `bytes`. */
function frameHeader(bytes) {
  const header = Buffer.from([0x81, 0xff, ...Buffer.alloc(12)]);
  header.writeBigUInt64BE(BigInt(bytes), 2);
  return header;
}

async function rawSocket(site, from, headers = '') {
  const socket = connect({ port: site.port, host: '127.0.0.1', localAddress: from }).on(
    'error',
    () => {},
  );
  site.connections.add(() => socket.destroy());
  const key = `Sec-WebSocket-Key: ${Buffer.alloc(16).toString('base64')}\r\nSec-WebSocket-Version: 13`;
  socket.write(
    `GET /ws HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n${key}\r\n${headers}\r\n`,
  );
  await once(socket, 'data');
  return socket;
}

t.test('each bad message gets its error, and the socket stays open', async (t) => {
  const { device, node } = await newAccount(await startNodus(t));
  const { socket } = device;
  const heartbeat = (overrides) => socket.attempt('heartbeat', { id: 'x' }, overrides);
  for (const text of [
    '{',
    'null',
    '[]',
    '{"message_id":7}',
    `{"message_id":"wide","payload":[${'{},'.repeat(9e6)}0]}`,
  ]) {
    socket.ws.send(text);
    t.has(
      await socket.next('error'),
      { correlation_id: '', error_code: 'validation_error', retryable: false },
      text.slice(0, 20),
    );
  }
  for (const fault of [
    { schema_version: '1' },
    { payload: null },
    { payload: [] },
    { payload: { id: 1 } },
    { timestamp: 'noon' },
  ])
    t.equal(await heartbeat(fault), 'validation_error', JSON.stringify(fault));
  t.equal(await heartbeat({ schema_version: '2.0' }), 'incompatible_version');
  t.equal(await heartbeat({ schema_version: '10.0' }), 'incompatible_version');
  t.equal(await heartbeat({ type: 'constructor' }), 'unknown_message_type');
  t.equal(await heartbeat({ schema_version: '1.8', timestamp: null, unknown: 1 }), undefined);
  t.equal(
    await heartbeat({ type: 'error', schema_version: 'bad' }),
    undefined,
    'an error is never answered',
  );
  for (const extra of [nested(200), '\ud800'])
    t.equal(
      await socket.attempt('webrtc_offer', { ...offer(device, node), extra }),
      'validation_error',
      'a node could not parse it',
    );
  t.strictSame(await node.socket.all('webrtc_offer'), []);
});

t.test('each kind of socket may send only its own types', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  async function permitted(socket) {
    const types = [];
    for (const type of Object.keys({ ...INCOMING, ...RELAY_ONLY }))
      if ((await socket.attempt(type, { node_id: 7 })) !== 'auth_failed') types.push(type);
    return types.sort();
  }
  const both =
    'event_batch heartbeat pong register shard_delete shard_fetch shard_upload sync_hello webrtc_answer webrtc_ice_candidate webrtc_offer';
  const nodes =
    'batch_ack node_auth_response node_shard_fetch reconcile shard_ack shard_fetch_done shard_fetch_result snapshot_begin snapshot_chunk snapshot_end tombstone_ack';
  t.strictSame(await permitted(await Socket.open(site)), ['node_auth_response']);
  t.strictSame(await permitted(device.socket), `${both} presence_query`.split(' ').sort());
  t.strictSame(await permitted(node.socket), `${both} ${nodes}`.split(' ').sort());

  node.socket.send('node_auth_response', { node_id: node.id, signature: 'again' });
  t.has(await node.socket.next('node_auth_result'), { status: 'fail' });
  t.strictSame(await node.socket.errors(), []);
});

t.test("signalling goes to a peer's newest socket, under a fresh time", async (t) => {
  const { device, node } = await newAccount(await startNodus(t));
  const older = device.socket;
  await device.connect();
  const payload = { ...offer(node, device), more: { nothing: null } };
  const message_id = node.socket.send('webrtc_answer', payload);
  const { timestamp, ...forwarded } = await device.socket.take(
    ({ type }) => type === 'webrtc_answer',
  );
  t.strictSame(forwarded, { type: 'webrtc_answer', schema_version: '1.0.0', message_id, payload });
  t.notMatch(timestamp, '2030');
  t.strictSame(await older.all('webrtc_answer'), []);

  await device.socket.close();
  node.socket.send('webrtc_ice_candidate', { ...payload, candidate: '' });
  t.has(await older.next('webrtc_ice_candidate'), { candidate: '' });
  t.equal(
    await node.socket.attempt('node_shard_fetch', { ...payload, object_id: 'x' }),
    'not_found',
    'it is between nodes',
  );
  t.equal(await node.socket.attempt('webrtc_offer', offer(device, node)), 'auth_failed');
});

t.test('a fast device is refused, and a fast node is slowed and loses nothing', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  site.clock.advance(5000);
  const ids = Array.from({ length: 251 }, () => device.socket.send('heartbeat', { id: 'x' }));
  t.has(await device.socket.next('error'), {
    correlation_id: ids[250],
    error_code: 'rate_limited',
    retryable: true,
  });
  site.clock.advance(5000);

  const offers = () => device.socket.inbox.filter(({ type }) => type === 'webrtc_offer');
  for (let i = 0; i < 600; i++)
    node.socket.send('webrtc_offer', offer(node, device, `${i}`.padEnd(4000)));
  await until(() => offers().length >= 250);
  await device.socket.errors();
  t.ok(offers().length < 400, `${offers().length} have passed at once`);
  await until(() => site.clock.advance(100) ?? offers().length === 600);
  t.strictSame(
    offers().map(({ payload }) => parseInt(payload.sdp)),
    [...Array(600).keys()],
  );
});

t.test('an unproven socket gets 30 s and 64 KiB', async (t) => {
  const { site, device } = await newAccount(await startOnFakeClock(t));
  const [silent, large] = [await Socket.open(site), await Socket.open(site)];
  large.ws.send('x'.repeat(65_537));
  const endless = await rawSocket(site);
  endless.write(Buffer.concat([frameHeader(30 * MIB), Buffer.alloc(2 * MIB)]));
  await until(() => !large.isOpen && site.context.socketBytes.bytes > 65_536);
  await device.socket.errors();
  t.ok(site.context.socketBytes.bytes < MIB / 2, 'the rest is not read');

  site.clock.advance(29_000);
  t.equal(await large.closed, 1009);
  t.strictSame(await silent.errors(), []);
  site.clock.advance(1000);
  t.equal(await silent.closed, 4001);
  t.ok(await until(() => site.context.socketBytes.bytes === 0));
});

t.test('a flood of small frames pauses a proven socket, and ends an unproven one', async (t) => {
  const { site, device } = await newAccount(await startOnFakeClock(t));
  const stranger = await Socket.open(site);
  let pongs = 0;
  device.socket.ws.on('pong', () => pongs++);
  for (const { ws } of [stranger, device.socket]) for (let i = 0; i < 3000; i++) ws.ping();
  await until(() => !stranger.isOpen && pongs > 0);
  site.clock.advance(6000);
  t.equal(await stranger.closed, 1008);
  t.strictSame(await device.socket.errors(), []);
});

t.test('any frame shows life, and 60 s without one ends the socket', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  node.socket.ws.pause();
  site.clock.advance(53_000);
  const pinged = once(device.socket.ws, 'ping');
  site.clock.advance(1000);
  await pinged;
  device.socket.ws.pause();
  const beat = async () => {
    const seen = new Date(site.wallMs()).toISOString();
    node.socket.send('heartbeat', { id: node.id });
    await until(async () => (await device.ask('GET /nodes'))[0].last_seen_at === seen);
  };
  await beat();
  site.clock.advance(59_000);
  await beat();
  site.clock.advance(2000);
  for (const { socket } of [device, node]) socket.ws.resume();
  t.equal(await device.socket.closed, 1006);
  t.strictSame(await node.socket.errors(), [], 'a busy node answers no ping');
  node.socket.ws.ping();
  await t.resolves(once(node.socket.ws, 'pong'));
});

t.test('a socket that cannot keep up is closed, and its sender is not', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t, MONITORED));
  device.socket.ws.pause();
  for (let i = 0; i < 40; i++)
    node.socket.send('webrtc_offer', offer(node, device, 'x'.repeat(MIB)));
  t.equal((await node.socket.errors()).at(-1), 'not_found');
  t.has(await site.metrics(), { 'displacements_total{table="socket_bytes"}': 1, node_sockets: 1 });
  node.socket.ws.send('x'.repeat(33 * MIB + 1));
  t.equal(await node.socket.closed, 1009);
});

t.test(
  'half-sent messages share a ceiling, at the cost of the address with the most',
  async (t) => {
    const { site, device } = await newAccount(await startNodus(t, MONITORED));
    const half = (bytes) => Buffer.concat([frameHeader(33 * MIB), Buffer.alloc(bytes)]);
    const open = (from) => rawSocket(site, from, `Cookie: ${device.auth.cookie}\r\n`);
    const light = await open('127.0.0.2');
    light.write(half(32 * MIB));
    for (let i = 0; i < 8; i++) (await open('127.0.0.3')).write(half(20 * MIB));
    await until(
      async () => (await site.metrics())['displacements_total{table="socket_bytes"}'] >= 4,
    );
    t.ok((await site.metrics()).waiting_bytes <= 128 * MIB);
    t.notOk(light.closed || light.readableEnded);
  },
);

t.test('an address that fills the connections pays for the newcomers', async (t) => {
  const { site, device } = await newAccount(await startNodus(t, { max_connections: 100 }));
  const hogs = [];
  await inParallel(1, 98, async () =>
    hogs.push(await until(() => Socket.open(site, { from: device.from }).catch(() => false))),
  );
  await t.rejects(Socket.open(site, { from: device.from }));
  const newcomer = await Socket.open(site, { from: '127.0.0.2' });
  t.strictSame(await newcomer.errors(), []);
  t.equal(await hogs[0].closed, 1006);
  t.strictSame(await device.socket.errors(), [], 'a proven socket goes last');
});

t.test('an upgrade is admitted by its path and origin', async (t) => {
  const { site, device } = await newAccount(
    await startNodus(t, { allowed_origins: 'https://App.example.org/' }),
  );
  const open = (origin, more) =>
    Socket.open(site, { headers: { ...device.auth, origin, ...more } });
  for (const origin of ['null', 'https://app.example.org:8443', `${site.url}.example.org`])
    await t.rejects(open(origin), /403/);
  await site.logged('allowed_origins');
  for (const socket of [
    await open('https://app.example.org'),
    await open('https://RELAY.example.org', { host: 'relay.example.org' }),
  ])
    t.equal(await socket.attempt('heartbeat', { id: 'x' }), undefined);
  t.equal(await (await open(site.url, { cookie: 'nodus_session=old' })).closed, 4001);
  t.has(
    await site.call('GET /files', undefined, {
      headers: { connection: 'upgrade', upgrade: 'websocket' },
    }),
    { status: 404 },
  );
});

t.test('pipelined requests are answered in order, up to a limit', async (t) => {
  const site = await startNodus(t);
  async function statuses(count) {
    const socket = connect(site.port, '127.0.0.1').on('error', () => {});
    let text = '';
    socket.on('data', (chunk) => (text += chunk));
    socket.write(
      'GET /health HTTP/1.1\r\nHost: x\r\n\r\n'.repeat(count) +
        'GET /none HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n',
    );
    await new Promise((resolve) => socket.on('close', resolve));
    return [...text.matchAll(/HTTP\/1.1 (\d+)/g)].map(([, status]) => status);
  }
  t.strictSame(await statuses(2), ['200', '200', '404']);
  t.strictSame(await statuses(100), []);
});

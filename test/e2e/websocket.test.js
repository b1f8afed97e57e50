// The daemon's side of WebSocket and TLS, against the ws library and raw bytes.
import { once } from 'node:events';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import t from 'tap';
import { WebSocket } from 'ws';
import { Quotas } from '#dist/server/quotas.js';
import { decodeMessage, encodeMessage } from '#dist/wire/messages.js';
import { decodeServiceRecord } from '#dist/wire/records.js';
import { adminJson } from '../support/admin.js';
import { BINARY, runBinary, scratch, startBinary, writeConfig } from '../support/binary.js';
import { selfSigned } from '../support/certificate.js';
import { FakeClock } from '../support/fake-clock.js';
import { startOnFakeClock } from '../support/in-process.js';
import { startMonitored } from '../support/monitor.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { until } from '../support/wait.js';

const pair = await selfSigned(scratch(t));
const TLS = { tls_cert_file: pair.cert, tls_key_file: pair.key };
const ca = readFileSync(pair.cert);

const startNow = (t, settings) => startOnFakeClock(t, settings, new FakeClock(Date.now()));

async function open(t, { port }, { scheme = 'ws', ...options } = {}) {
  const socket = new WebSocket(`${scheme}://127.0.0.1:${port}/any`, 'nodera.1', { ca, ...options });
  t.teardown(() => socket.terminate());
  socket.closed = new Promise((resolve) => socket.on('error', () => {}).on('close', resolve));
  await once(socket, 'open');
  return socket;
}

async function ask(socket, type, body) {
  socket.send(encodeMessage(type, body));
  return decodeMessage((await once(socket, 'message'))[0].subarray(4)).body;
}

const seenAs = async (socket) =>
  (
    await ask(
      socket,
      'register',
      signedPeer(newSigner(), newNamespace(), { issuedAtMs: Date.now() }),
    )
  ).route;

async function circuitOver(t, daemon, options) {
  const [namespace, target] = [newNamespace(), newId()];
  const host = await daemon.reserve(namespace, target);
  const caller = await open(t, daemon, options);
  caller.send(encodeMessage('connect', { namespace, source: newId(), target }));
  await host.next();
  return { host, caller };
}

t.test('a message that breaks the rules ends the connection', async (t) => {
  const { net, activity } = await startNow(t);
  const faults = [
    [1009, (socket) => socket.send(Buffer.alloc(128 * 1024 + 1))],
    [1006, (socket) => socket.send('hello')],
    [1006, (socket) => Array.from({ length: 200 }, () => socket.ping())],
    [1006, (socket) => Array.from({ length: 200 }, () => socket.send(Buffer.alloc(0)))],
  ];
  for (const [code, commit] of faults) {
    const socket = await open(t, net);
    commit(socket);
    t.equal(await socket.closed, code);
  }
  t.match(activity.refusals, { 'too-large': 1, malformed: 3 });
});

t.test('only an `end` is a half-close: any other close fails the circuit', async (t) => {
  const { net, activity } = await startNow(t);
  const whole = await circuitOver(t, net);
  whole.caller.send('end');
  await whole.host.rest();
  whole.host.socket.end();
  t.equal(await whole.caller.closed, 1000);
  (await circuitOver(t, net)).caller.close(1000);
  await until(() => activity.circuitEnds.error + activity.circuitEnds['remote-closed'] === 2);
  t.match(activity.circuitEnds, { error: 1, 'remote-closed': 1 });
});

t.test('behind a trusted proxy, limits and kicks go by the forwarded address', async (t) => {
  const settings = {
    websocket_proxies: ['127.0.0.1'],
    allowed_addresses: ['192.0.2.0/24'],
    max_connections_per_ip: 1,
  };
  const { net, server } = await startNow(t, settings);
  const from = (ip) => open(t, net, { headers: { 'x-forwarded-for': `10.0.0.1, ${ip}` } });
  const [first, second] = [await from('192.0.2.1:77'), await from('192.0.2.2')];
  t.equal(await seenAs(first), '192.0.2.1:0');
  await (
    await from('192.0.2.1')
  ).closed;
  await (
    await from('198.51.100.1')
  ).closed;
  t.match(await server.kick(({ ip }) => ip === '192.0.2.2'), { connections: 1 });
  await second.closed;
  t.equal(await until(() => server.connections === 1), true);
});

t.test('a request that is no WebSocket is told why only where that is safe', async (t) => {
  const { net } = await startNow(t, { ...TLS, websocket_proxies: ['127.0.0.5'] });
  const request = (extra = '', method = 'GET') => `${method} / HTTP/1.1\r\nHost: a\r\n${extra}\r\n`;
  const answer = async (bytes, from) => `${await (await net.open(from)).write(bytes).rest()}`;
  t.equal(await answer(request()), '');
  t.match(await answer(request('', 'POST'), '127.0.0.5'), /^HTTP\/1.1 426 [^]*\r\n\r\n.+\n$/);
  t.match(
    await answer(request('X-Forwarded-For: 192.0.2.1\r\n')),
    /^HTTP\/1.1 403 [^]*websocket_proxies/,
  );
  t.match(await answer(request('Origin: null\r\n')), /^HTTP\/1.1 403/);
  const secure = connect({ host: '127.0.0.1', port: net.port, ca });
  secure.write(request());
  t.match(await text(secure), /^HTTP\/1.1 426/);
  await t.rejects(open(t, net, { headers: { padding: 'x'.repeat(8200) } }));
  await t.rejects(once(new WebSocket(`ws://${net.route}`), 'open'), 'the subprotocol is needed');
});

t.test('a handshake that stalls is closed at the request timeout', async (t) => {
  const { net, clock, activity, server } = await startNow(t, {
    ...TLS,
    websocket_proxies: ['127.0.0.5'],
  });
  const starts = [['GET / HT'], ['\x16\x03\x01\x02\x00'], ['GET / HT', '127.0.0.5']];
  for (const [start, from] of starts) (await net.open(from)).write(start);
  const witness = await open(t, net);
  await seenAs(witness);
  witness.terminate();
  await until(() => server.connections === starts.length);
  clock.advance(10_000);
  await until(() => server.connections === 0);
  t.equal(activity.refusals['request-timeout'], starts.length);
});

t.test(
  'TLS handshakes are rationed by address, and more strictly when there are many',
  async (t) => {
    const quotas = new Quotas(new FakeClock(), { per_ip_query_quota: 1 });
    const allowed = (share) =>
      Array.from({ length: 1100 }).filter(() => quotas.spendUpgrade(share, true)).length;
    t.strictSame(['a', 'b', 'c'].map(allowed), [1000, 500, 20]);
  },
);

t.test('an address whose handshakes keep failing is refused for a while', async (t) => {
  const { net, clock, activity, server } = await startNow(t, TLS);
  for (let i = 0; i < 21; i++) {
    await (await net.open('127.0.0.9')).write('\x16junk that is no hello').rest();
    await until(() => server.connections === 0);
  }
  t.equal(activity.refusals.quota, 1);
  await t.resolves(open(t, net, { scheme: 'wss' }));
  clock.advance(10_000);
  await t.resolves(open(t, net, { scheme: 'wss', localAddress: '127.0.0.9' }));
});

t.test(
  'a renewed certificate is taken up with no connection cut, and a bad one is not',
  async (t) => {
    const [own, ending] = [
      await selfSigned(scratch(t)),
      await selfSigned(scratch(t), undefined, 13),
    ];
    const daemon = await startNow(t, {
      tls_cert_file: own.cert,
      tls_key_file: own.key,
      request_timeout_seconds: 600,
    });
    const trusting = (path) => open(t, daemon.net, { scheme: 'wss', ca: readFileSync(path) });
    const problems = () =>
      `${daemon.problems
        .all()
        .map(({ code }) => code)
        .filter((code) => code.startsWith('cert'))}`;
    const old = await trusting(own.cert);
    copyFileSync(ending.key, own.key);
    daemon.clock.advance(30_000);
    await until(() => problems() === 'certificate-unusable');
    t.match(daemon.reloadSettings().tlsFault, /not the key/);
    await t.resolves(trusting(own.cert));
    writeFileSync(own.cert, `\ufeff${readFileSync(ending.cert, 'utf8').replaceAll('\n', ' \r\n')}`);
    daemon.reload({});
    await until(() => problems() === 'certificate-ending');
    await t.resolves(trusting(ending.cert));
    t.match(await seenAs(old), /^127/);
  },
);

t.test('a bad pair refuses the start', async (t) => {
  const start = (settings) => runBinary(t, ['--config', writeConfig(scratch(t), settings)]);
  const other = await selfSigned(scratch(t));
  t.match(await start({ ...TLS, tls_key_file: other.key }), {
    code: 1,
    stderr: /tls_key_file .*not the key/,
  });
  t.match(await start({ ...TLS, tls_cert_file: pair.key }), {
    code: 1,
    stderr: /tls_cert_file .*certificate/,
  });
  t.match(await start({ tls_cert_file: pair.cert }), { code: 1, stderr: /needs both/ });
});

t.test('metrics and admin give the transport, and the budget counts the handshake', async (t) => {
  const daemon = await startMonitored(t, TLS);
  await circuitOver(t, daemon, { scheme: 'wss' });
  const metrics = await daemon.metrics();
  t.match(metrics, { 'transport_connections{transport="wss"}': 1, connections: 2 });
  t.ok(metrics.budget_used_bytes > 1500, `${metrics.budget_used_bytes} bytes`);
  t.match(await adminJson(daemon, 'circuits'), [{ callerTransport: 'wss', hostTransport: 'tcp' }]);
});

t.test('trackers and peers are told only TCP routes', async (t) => {
  const { net, ns, id, ownRecord } = await startNow(t, {
    advertised_routes: ['wss://a.example', 'a.example:1'],
  });
  t.equal((await net.reserve(ns, id)).grant.route, 'a.example:1');
  t.strictSame(decodeServiceRecord(ownRecord.sign('serving').record).routes, ['a.example:1']);
});

t.test('a daemon loads no TLS or WebSocket code until a connection needs it', async (t) => {
  const preload = join(scratch(t), 'loaded.cjs');
  writeFileSync(
    preload,
    `process.on('SIGUSR2', () => console.log('loaded', process.moduleLoadList.includes('NativeModule tls')))`,
  );
  const daemon = await startBinary(t, TLS, { command: [process.execPath, '-r', preload, BINARY] });
  async function isLoaded() {
    daemon.program.stdout = '';
    daemon.child.kill('SIGUSR2');
    return (await until(() => /loaded (\w+)/.exec(daemon.program.stdout)))[1];
  }
  await daemon.circuit();
  t.equal(await isLoaded(), 'false');
  await open(t, daemon, { scheme: 'wss' });
  t.equal(await isLoaded(), 'true');
});

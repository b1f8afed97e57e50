// The commands through proxies, and what --probe says of each fault.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { connect } from 'node:net';
import t from 'tap';
import { BINARY, runBinary, scratch } from '../support/binary.js';
import { selfSigned } from '../support/certificate.js';
import { startHttpProxy, startSocksProxy } from '../support/forward-proxies.js';
import { startMonitored } from '../support/monitor.js';
import { echo, exchange, newWorld } from '../support/peers.js';
import { startJoin, startService, startShare } from '../support/tunnel.js';
import { Dialler, freePort } from '../support/wire.js';

const pair = await selfSigned(scratch(t), 'DNS:relay.invalid,IP:127.0.0.1', 5);
const TRUST = { NODE_EXTRA_CA_CERTS: pair.cert };
const relay = await startMonitored(t, { tls_cert_file: pair.cert, tls_key_file: pair.key });
const withEnv = (env) => [
  'env',
  ...Object.entries({ ...TRUST, ...env }).map((entry) => entry.join('=')),
  BINARY,
];
const probe = (t, route, env = TRUST, ...flags) => runBinary(t, ['--probe', route, ...flags], env);

t.test('an ordinary invite works through a proxy that allows only port 443', async (t) => {
  const proxy = await startHttpProxy(t, { 443: relay.port }, { credentials: 'ana:p@ss' });
  const socks = await startSocksProxy(t, { 25601: relay.port }, ['bo', 'x/y']);
  const host = await startShare(
    t,
    await startService(t, echo),
    ['relay.invalid'],
    ['--proxy', `socks5h://bo:x%2Fy@${socks}`],
  );
  const guest = await startJoin(
    t,
    host.invite,
    [],
    withEnv({ https_proxy: `ana:p%40ss@${proxy.address}` }),
  );
  const wire = await new Dialler(t, guest.port).open();
  t.ok(await wire.reaches(wire, 'hello'));
  t.strictSame(proxy.asked, ['relay.invalid:25601', 'relay.invalid:443']);

  const env = { ...TRUST, ALL_PROXY: `http://ana:hunter2@${proxy.address}` };
  const refused = await runBinary(t, ['join', host.invite], env);
  t.match(refused, { code: 1, stderr: /\n {2}wss:\/\/relay.invalid through http:\S+ .*407/ });
  t.notMatch(refused.stderr, 'hunter2');
  t.notMatch(
    (await runBinary(t, ['join', host.invite], { ...env, NO_PROXY: '.invalid' })).stderr,
    '407',
  );
  const early = await runBinary(t, ['--proxy', proxy.address, 'join', host.invite]);
  t.match(early, { code: 1, stderr: /407/ }, 'a --proxy before the command counts');
  const misspelt = await runBinary(t, ['join', host.invite, '--proxy', 'http://ana:hun/ter2@a']);
  t.match(misspelt, { code: 1, stderr: /percent-encoded/ });
  t.notMatch(misspelt.stderr, 'ter2');
});

t.test('with a proxy, a peer opens no direct port and stays on the relay', async (t) => {
  const { address } = await startHttpProxy(t, { 1: relay.port });
  const world = newWorld(t, 'relay.invalid:1');
  const [host, guest] = [1, 2].map(() => world.peer({ proxy: `http://${address}` }));
  await host.listen(echo, { direct: true });
  const { stream } = await guest.connect(host.id);
  t.equal(await exchange(stream, 'hello'), 'hello');
  t.strictSame([host.port, stream.direct], [undefined, false]);
});

t.test('a proxy that answers with junk, endlessly or never is given up', async (t) => {
  const endless = (socket) =>
    socket
      .on('drain', () => socket.write('a'.repeat(99_999)))
      .write(`HTTP/1.1 200 OK\r\nA: ${'a'.repeat(99_999)}`);
  const answers = [
    [(socket) => socket.write('SSH-2.0-x\r\n'), 'EPROXY'],
    [endless, 'EPROXY'],
    [(socket) => socket.end(), 'EPROXY'],
    [() => {}, 'ETIMEDOUT'],
  ];
  for (const [answer, code] of answers) {
    const port = await startService(t, (socket) => socket.once('data', () => answer(socket)));
    for (const scheme of ['http', 'https', 'socks5']) {
      const options = {
        proxy: `${scheme}://127.0.0.1:${port}`,
        timeoutMs: code === 'EPROXY' ? 20_000 : 200,
      };
      await t.rejects(newWorld(t, 'relay.invalid:1').peer(options).discover(), { code }, scheme);
    }
  }
});

t.test('--probe and --healthcheck take a wss route, and an https proxy', async (t) => {
  const route = `wss://${relay.route}`;
  t.match(await probe(t, route), { code: 0, stdout: /ends within 14 days[^]*ok +circuit/ });
  t.match(await runBinary(t, ['--healthcheck', route], TRUST), { code: 0 });
  const server = createSecureServer({ cert: readFileSync(pair.cert), key: readFileSync(pair.key) });
  const { address } = await startHttpProxy(t, { 443: relay.port }, { server });
  t.match(await probe(t, 'relay.invalid', TRUST, '--proxy', `https://${address}`), {
    code: 1,
    stdout: /FAIL register.*403[^]*Ways that work: wss:\/\/relay.invalid through https:\S+\n$/,
  });
});

t.test('--probe names each fault and its cure', async (t) => {
  const site = createServer((_, response) => response.end('a page'));
  const sitePort = await startService(t, (socket) => site.emit('connection', socket));
  const untrusted = await startService(t, (near) =>
    near.once('data', (request) => {
      const far = connect(relay.port, '127.0.0.1').on('error', () => {});
      far.write(`${request}`.replace('\r\n', '\r\nX-Forwarded-For: 192.0.2.1\r\n'));
      far.pipe(near);
    }),
  );
  const faults = [
    [`wss://127.0.0.1:${await freePort()}`, TRUST, /nothing listens/],
    [
      `wss://${relay.route}`,
      { NODE_TLS_REJECT_UNAUTHORIZED: '0' },
      /self-signed[^]*NODE_EXTRA_CA_CERTS/,
    ],
    [`wss://localhost:${relay.port}`, TRUST, /altnames[^]*another name/],
    [`wss://127.0.0.1:${sitePort}`, TRUST, /does not speak TLS/],
    [`ws://127.0.0.1:${sitePort}`, TRUST, /answered 200[^]*Upgrade/],
    [`ws://127.0.0.1:${untrusted}`, TRUST, /cure: .*websocket_proxies/],
  ];
  for (const [route, env, stdout] of faults)
    t.match(await probe(t, route, env), { code: 1, stdout });
});

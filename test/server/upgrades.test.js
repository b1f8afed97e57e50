import { readFileSync } from 'node:fs';
import t from 'tap';
import { readKeyPair } from '#dist/net/transport/key-pair.js';
import { Pinger } from '#dist/net/transport/pinger.js';
import { listenTcp } from '#dist/net/transport/tcp.js';
import { TlsAcceptor } from '#dist/net/transport/tls.js';
import { encodeMessage } from '#dist/wire/messages.js';
import { scratch } from '../support/binary.js';
import { selfSigned } from '../support/certificate.js';
import { FakeClock } from '../support/fake-clock.js';
import { startOnFakeClock } from '../support/in-process.js';
import {
  OPCODE,
  clientFrame,
  clientHello,
  openCarrier,
  openRawWebSocket,
  upgradeRequest,
} from '../support/raw-websocket.js';
import { sleep, until } from '../support/wait.js';
import { Wire } from '../support/wire.js';

const KIB = 1024;
const PATIENCE_MS = 5000;
const { cert, key } = await selfSigned(scratch(t));
const ca = readFileSync(cert);
const TLS = { tls_cert_file: cert, tls_key_file: key };
// These tests choose their own transports.
delete process.env.TRANSPORT;

async function start(t, settings) {
  const daemon = await startOnFakeClock(t, { ...TLS, ...settings });
  const [{ port }] = daemon.server.listeners.addresses;
  async function open(opener, options) {
    const socket = await opener(port, options);
    t.teardown(() => socket.destroy());
    return socket;
  }
  /** A circuit to a host that speaks raw WebSocket frames. */
  async function circuit(options) {
    const host = await open(openRawWebSocket, options);
    const frames = new Wire(host);
    host.write(
      clientFrame(
        OPCODE.binary,
        encodeMessage('reserve', { namespace: daemon.ns, peer: daemon.id }),
      ),
    );
    await frames.read(1);
    const caller = await daemon.net.dial(daemon.ns, daemon.id);
    await until(() => daemon.relay.circuits.openLegs === 2);
    return { host, caller };
  }
  return { ...daemon, open, circuit };
}

t.test('a peer that hangs up inside a TLS handshake loses its place at once', async (t) => {
  const { server, open } = await start(t);
  const socket = await open(openCarrier);
  await until(() => server.connections === 1);
  socket.end((await clientHello()).subarray(0, 100));
  await t.resolves(until(() => server.connections === 0, PATIENCE_MS));
});

t.test('a close frame without an end is a reset, though the socket stays open', async (t) => {
  const { host, caller } = await (await start(t)).circuit();
  host.write(Buffer.concat([clientFrame(OPCODE.binary, 'last'), clientFrame(OPCODE.close)]));
  t.equal(`${await caller.read(Infinity, PATIENCE_MS)}`, 'last');
});

t.test(
  'one byte of an unfinished message counts as the whole read that it keeps alive',
  async (t) => {
    const { server, circuit } = await start(t);
    const { host, caller } = await circuit();
    const before = server.sizes.transportBytes;
    const next = clientFrame(OPCODE.binary, 'a');
    host.write(
      Buffer.concat([clientFrame(OPCODE.binary, Buffer.alloc(24 * KIB)), next.subarray(0, 1)]),
    );
    await caller.read(24 * KIB);
    t.ok(server.sizes.transportBytes - before >= 20 * KIB);
    host.write(next.subarray(1));
    await caller.read(1);
    t.ok(server.sizes.transportBytes - before < 8 * KIB);
  },
);

t.test('small messages do not make a TLS connection count as a large one', async (t) => {
  const { server, circuit } = await start(t);
  const { host, caller } = await circuit({ ca });
  const before = server.sizes.transportBytes;
  for (let i = 0; i < 300; i++) {
    host.write(clientFrame(OPCODE.binary, Buffer.alloc(KIB)));
    await caller.read(KIB);
  }
  t.ok(server.sizes.transportBytes - before < 32 * KIB);
});

t.test('a flood of headers cannot hide the one that a proxy adds', async (t) => {
  const { open } = await start(t, { websocket_proxies: ['127.0.0.1'] });
  const wire = new Wire(await open(openCarrier));
  wire.write(
    upgradeRequest(
      'X-Forwarded-For: 192.0.2.1',
      ...Array(2100).fill('a:'),
      'X-Forwarded-For: 192.0.2.2',
    ),
  );
  t.equal(await wire.text(12), 'HTTP/1.1 426');
});

t.test('a TLS connection that is reset while it ends is still closed', async (t) => {
  const tls = new TlsAcceptor(await readKeyPair(cert, key));
  let closed = 0;
  async function endAndReset(conn) {
    await sleep(10);
    conn.stream.end();
    await new Promise((resolve) => process.nextTick(resolve));
    conn.reset();
  }
  const listener = await listenTcp({
    host: '127.0.0.1',
    port: 0,
    failed: t.error,
    accept(conn) {
      conn.stream.on('close', () => closed++);
      tls.accept(conn, endAndReset);
    },
  });
  t.teardown(() => listener.close());
  const socket = await openCarrier(listener.address.port, { ca });
  t.teardown(() => socket.destroy());
  await t.resolves(until(() => closed === 1, PATIENCE_MS));
});

t.test('a pong says nothing of what was written after its ping', async (t) => {
  const clock = new FakeClock();
  let isDead = false;
  const actions = { ping() {}, isPaused: () => false, dead: () => (isDead = true) };
  const pinger = new Pinger(clock, 25_000, actions);
  clock.advance(25_000);
  pinger.wrote(1024 * KIB);
  pinger.heard();
  pinger.answered();
  clock.advance(100_000);
  t.notOk(isDead, 'a slow reader is waited for');
  pinger.heard();
  pinger.answered();
  clock.advance(100_000);
  t.ok(isDead, 'one that has read it all must answer');
});

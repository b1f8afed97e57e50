// Gives each input to a daemon as all that a connection sends, so that its first byte picks the transport.
import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import { encodeMessage } from '#dist/wire/messages.js';
import { scratch } from '../support/binary.js';
import { selfSigned } from '../support/certificate.js';
import { startOnFakeClock } from '../support/in-process.js';
import {
  OPCODE,
  clientFrame,
  clientHello,
  openCarrier,
  upgradeRequest,
} from '../support/raw-websocket.js';
import { newNamespace } from '../support/records.js';

const PROXY = '127.0.0.2';
const PATIENCE_MS = 10_000;
const query = encodeMessage('discover', { namespace: newNamespace(), cursor: 0, limit: 0 });
const messages = [clientFrame(OPCODE.binary, query), clientFrame(OPCODE.text, 'end')];

export const OPENINGS = [
  query,
  await clientHello(),
  Buffer.concat([upgradeRequest(), ...messages]),
  Buffer.concat([upgradeRequest('X-Forwarded-For: 192.0.2.1, [2001:db8::1]:5'), ...messages]),
  upgradeRequest('Origin: https://page.example'),
  Buffer.from(
    'GET / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\naGET / HTTP/1.0\r\n\r\n',
  ),
];

/** The daemon's clock stands still, so no timeout can hide a connection that was left open. */
export async function startListener() {
  const steps = [];
  const t = { teardown: (step) => steps.unshift(step) };
  const { cert, key } = await selfSigned(scratch(t));
  const { server, net, lines } = await startOnFakeClock(t, {
    tls_cert_file: cert,
    tls_key_file: key,
    websocket_proxies: [PROXY],
    per_ip_query_quota: 0,
  });
  lines.length = 0;

  async function feed(bytes) {
    const socket = await openCarrier(net.port, { from: bytes.length % 2 ? PROXY : undefined });
    const cut = (bytes.at(-1) ?? 0) % (bytes.length + 1);
    socket.resume().write(bytes.subarray(0, cut));
    await setImmediate();
    socket.end(bytes.subarray(cut));
    const endMs = performance.now() + PATIENCE_MS;
    while (!socket.closed || server.connections > 0) {
      assert.ok(performance.now() < endMs, 'the connection closes');
      await setImmediate();
    }
    const { addresses, bufferBytes, transportBytes } = server.sizes;
    assert.deepEqual([addresses, bufferBytes, transportBytes], [0, 0, 0], 'nothing stays held');
    assert.deepEqual(
      lines.splice(0).filter(({ level }) => level >= 50),
      [],
    );
  }

  async function stop() {
    for (const step of steps) await step();
  }
  return { feed, stop };
}

// What happens to a connection whose TLS or WebSocket handshake has not finished.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:tls';
import t from 'tap';
import { scratch } from '../support/binary.js';
import { selfSigned } from '../support/certificate.js';
import { FakeClock } from '../support/fake-clock.js';
import { startOnFakeClock } from '../support/in-process.js';
import { upgradeRequest } from '../support/raw-websocket.js';
import { until } from '../support/wait.js';

// These tests choose their own transports.
delete process.env.TRANSPORT;

t.test('a TLS handshake that is abandoned is charged to its address', async (t) => {
  const { cert, key } = await selfSigned(scratch(t));
  const settings = { tls_cert_file: cert, tls_key_file: key };
  const { net, relay, activity, server } = await startOnFakeClock(
    t,
    settings,
    new FakeClock(Date.now()),
  );
  let chargedBytes = 0;
  activity.on('charged', (_address, bytes) => (chargedBytes += bytes));

  const socket = connect({ host: '127.0.0.1', port: net.port, ca: readFileSync(cert) });
  await once(socket, 'secureConnect');
  socket.destroy();
  await until(() => server.connections === 0);

  t.ok(relay.budget.usedBytes > 1000, 'the certificate is counted');
  t.equal(chargedBytes, relay.budget.usedBytes);
});

t.test('a WebSocket that opens before a ban has reached its connection is denied', async (t) => {
  const { net, activity, server } = await startOnFakeClock(t);
  const request = upgradeRequest();
  const peer = (await net.open('127.0.0.2')).write(request.subarray(0, 8));
  await until(() => server.connections === 1);

  server.access.banned.add('127.0.0.2');
  peer.write(request.subarray(8));

  await until(() => server.connections === 0);
  t.equal(activity.refusals.denied, 1);
});

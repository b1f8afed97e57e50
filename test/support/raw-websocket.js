// The bytes of a WebSocket client, for tests that break its rules.
import { once } from 'node:events';
import { connect } from 'node:net';
import { Duplex } from 'node:stream';
import { connect as connectTls } from 'node:tls';

export const OPCODE = { more: 0, text: 1, binary: 2, close: 8, ping: 9, pong: 10 };

export const upgradeRequest = (...headers) =>
  Buffer.from(
    [
      'GET / HTTP/1.1',
      'Host: relay.example',
      'Connection: Upgrade',
      'Upgrade: websocket',
      'Sec-WebSocket-Version: 13',
      'Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==',
      'Sec-WebSocket-Protocol: nodera.1',
      ...headers,
      '\r\n',
    ].join('\r\n'),
  );

/** A client's frame. Its mask is zero, which leaves the payload as it is. */
export function clientFrame(opcode, payload = '', { isLast = true, claims } = {}) {
  const body = Buffer.from(payload);
  const length = claims ?? body.length;
  const width = (length > 125 ? 2 : 0) + (length > 0xffff ? 6 : 0);
  const header = Buffer.alloc(6 + width);
  header[0] = (isLast ? 0x80 : 0) | opcode;
  header[1] = 0x80 | { 0: length, 2: 126, 8: 127 }[width];
  if (width === 2) header.writeUInt16BE(length, 2);
  if (width === 8) header.writeUInt32BE(length, 6);
  return Buffer.concat([header, body]);
}

/** Resolves to the first bytes that arrive, and rejects if the socket closes first. */
const firstBytes = (socket) =>
  new Promise((resolve, reject) => {
    const closed = () => reject(new Error('closed'));
    socket.once('data', resolve).once('end', closed).once('close', closed);
  });

/** A connection to a daemon on loopback. With `ca` it is over TLS, and that certificate is trusted. */
export async function openCarrier(port, { from, ca } = {}) {
  const options = { host: '127.0.0.1', port, localAddress: from, allowHalfOpen: true };
  const socket = (ca ? connectTls({ ...options, ca }) : connect(options)).on('error', () => {});
  await once(socket.setNoDelay(), ca ? 'secureConnect' : 'connect');
  return socket;
}

/** The same, once the daemon has answered the request for a WebSocket. */
export async function openRawWebSocket(port, options) {
  const socket = await openCarrier(port, options);
  socket.write(upgradeRequest());
  await firstBytes(socket).catch((error) => {
    socket.destroy();
    throw error;
  });
  return socket;
}

/** The first message of a TLS handshake. */
export function clientHello() {
  return new Promise((resolve) => {
    const socket = new Duplex({ read() {}, write: (bytes) => resolve(Buffer.from(bytes)) });
    connectTls({ socket });
  });
}

/** TLS records that hold all but the end of the largest ClientHello that OpenSSL accepts. */
export function endlessHello() {
  const message = Buffer.alloc(128_000);
  message.writeUInt32BE(0x01_000000 + 131_000);
  const header = Buffer.from([0x16, 3, 1, 16_000 >> 8, 16_000 & 0xff]);
  return Buffer.concat(
    Array.from({ length: 8 }, (_, i) => [
      header,
      message.subarray(i * 16_000, (i + 1) * 16_000),
    ]).flat(),
  );
}

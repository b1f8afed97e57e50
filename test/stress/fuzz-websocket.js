// Feeds frames to the daemon's side of a WebSocket, and compares what comes out with a plain reading of them.
import assert from 'node:assert/strict';
import { Duplex } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { acceptWebSocket } from '#dist/net/transport/websocket-server.js';
import { OPCODE, upgradeRequest } from '../support/raw-websocket.js';

const REQUEST = upgradeRequest();

function* framesIn(bytes) {
  for (let at = 0; at + 6 <= bytes.length;) {
    const short = bytes[at + 1] & 0x7f;
    const start = at + 6 + ({ 126: 2, 127: 8 }[short] ?? 0);
    if (start > bytes.length) return;
    let length = short;
    if (short === 126) length = bytes.readUInt16BE(at + 2);
    if (short === 127) length = Number(bytes.readBigUInt64BE(at + 2));
    if (bytes[at] & 0x70 || bytes[at + 1] < 0x80 || start + length > bytes.length) return;
    const payload = bytes
      .subarray(start, start + length)
      .map((byte, i) => byte ^ bytes[start - 4 + (i % 4)]);
    yield { opcode: bytes[at] & 15, isLast: bytes[at] >= 0x80, payload };
    at = start + length;
  }
}

/** The data up to the first fault or the end, and whether that is a proper end. */
function plainReading(bytes) {
  const data = [];
  let parts = [];
  for (const frame of framesIn(bytes)) {
    const { opcode, isLast } = frame;
    if (opcode === OPCODE.ping || opcode === OPCODE.pong) continue;
    if (opcode > OPCODE.binary || (opcode === OPCODE.more) !== parts.length > 0) break;
    parts.push(frame);
    if (!isLast) continue;
    const message = Buffer.concat(parts.map(({ payload }) => payload));
    if (parts[0].opcode === OPCODE.text)
      return { data: Buffer.concat(data), hasEnded: `${message}` === 'end' };
    data.push(message);
    parts = [];
  }
  return { data: Buffer.concat(data), hasEnded: false };
}

export async function webSocket(bytes) {
  const socket = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  const carrier = {
    stream: socket,
    socket,
    transport: 'tcp',
    remote: { host: '127.0.0.1', port: 1 },
    reset: () => socket.destroy(),
  };
  let isRefused = false;
  const { stream } = await new Promise((opened) => {
    acceptWebSocket(carrier, { proxies: [], opened, refused: () => (isRefused = true) });
    socket.push(REQUEST);
  });
  const chunks = [];
  stream.on('data', (chunk) => chunks.push(chunk));
  const cut = (bytes.at(-1) ?? 0) % (bytes.length + 1);
  // These are copies, because the library unmasks in place.
  for (const read of [
    Buffer.from(bytes.subarray(0, cut)),
    Buffer.from(bytes.subarray(cut)),
    null,
  ]) {
    await setImmediate();
    if (!socket.destroyed) socket.push(read);
  }
  for (let turns = 0; turns < 10 && !stream.closed; turns++) await setImmediate();

  const expected = plainReading(bytes);
  const data = Buffer.concat(chunks);
  assert.ok(stream.closed && socket.closed, 'the connection closes');
  assert.ok(data.equals(expected.data.subarray(0, data.length)), 'no byte is changed or made up');
  assert.ok(expected.hasEnded || !stream.readableEnded, 'a reset does not look like an end');
  if (!isRefused || stream.readableEnded)
    assert.equal(data.length, expected.data.length, 'no byte is lost');
  if (!isRefused) assert.equal(stream.readableEnded, expected.hasEnded, 'an end is passed on');
}

// The siege's abuses of TLS and WebSockets, each with how many of it run at once.
import { readFileSync } from 'node:fs';
import {
  OPCODE,
  clientFrame,
  clientHello,
  endlessHello,
  openCarrier,
  openRawWebSocket,
  upgradeRequest,
} from '../support/raw-websocket.js';
import { sleep } from '../support/wait.js';

const ca = readFileSync(process.env.NODE_EXTRA_CA_CERTS);
const repeated = (bytes, count) => Buffer.alloc(bytes.length * count, bytes);
const HANDSHAKES = [await clientHello(), endlessHello()];
const REQUESTS = [
  upgradeRequest(`X-Padding: ${'a'.repeat(7000)}`).subarray(0, -2),
  upgradeRequest(`X-Padding: ${'a'.repeat(60_000)}`),
];
const HALF_MESSAGE = clientFrame(OPCODE.binary, Buffer.alloc(131_000), { claims: 131_072 });
const FLOODS = [
  repeated(clientFrame(OPCODE.ping), 10_000),
  repeated(clientFrame(OPCODE.binary), 10_000),
  repeated(clientFrame(OPCODE.binary, '\0'), 10_000),
  Buffer.concat([
    clientFrame(OPCODE.binary, '', { isLast: false }),
    repeated(clientFrame(OPCODE.more, '', { isLast: false }), 10_000),
  ]),
  clientFrame(OPCODE.binary, Buffer.alloc(60_000), { claims: 2 ** 31 }),
];

export function upgradeAbuses(port) {
  /** Sends one of `inputs`, and holds the connection for as long as the daemon lets it. */
  const sending = (open, inputs, tls) => async (from) => {
    const socket = await open(port, { from, ca: tls });
    const closed = new Promise((resolve) => socket.once('close', resolve).once('end', resolve));
    socket.resume().write(inputs[Math.floor(Math.random() * inputs.length)]);
    await Promise.race([closed, sleep(15_000)]);
    socket.destroy();
  };
  return [
    [600, sending(openCarrier, HANDSHAKES)],
    [150, sending(openCarrier, REQUESTS)],
    [30, sending(openCarrier, REQUESTS, ca)],
    [900, sending(openRawWebSocket, [HALF_MESSAGE])],
    [300, sending(openRawWebSocket, [HALF_MESSAGE], ca)],
    [30, sending(openRawWebSocket, FLOODS)],
    [30, sending(openRawWebSocket, FLOODS, ca)],
  ];
}

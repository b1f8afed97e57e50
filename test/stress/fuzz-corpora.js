// Valid inputs for the parsers of streams, channels and tunnels, from which the fuzzer starts.
import { Identity } from 'nodera-rendezvous';
import { CircuitHandshake } from '#dist/client/java/circuit-handshake.js';
import { encodeDirectHello } from '#dist/client/java/direct-handshake.js';
import { openingOf } from '#dist/client/stream/encryption.js';
import { FRAME, encodeData, encodeFrame } from '#dist/client/stream/frames.js';
import { encodeMessage } from '#dist/client/stream/messages.js';
import { TYPE, encodeHeader } from '#dist/tunnel/frames.js';
import { u64 } from '#dist/wire/bytes.js';
import { OPCODE, clientFrame } from '../support/raw-websocket.js';
import { TUNNEL_CORPORA } from './fuzz-tunnel.js';

const identity = Identity.fromBytes(Buffer.alloc(49, 1));
const { id } = identity;
const payload = Buffer.from('payload');
const relays = ['relay.example:1', '[::1]:2'];

export const PEER_CORPORA = {
  streamFrames: [
    Buffer.concat([
      encodeData(5, [payload]),
      encodeFrame(FRAME.ack, u64(1), u64(2)),
      encodeFrame(FRAME.ping),
    ]),
  ],
  tunnelFrames: [
    Buffer.concat([
      encodeHeader(TYPE.open, 1),
      encodeHeader(TYPE.data, 1, 7),
      payload,
      encodeHeader(TYPE.credit, 1, 9),
    ]),
  ],
  streamMessage: [
    { type: 'hello', stream: id, path: 0, id, token: 'ab', received: 0 },
    { type: 'welcome', received: 1, maxBytes: 2, maxDurationMs: 3, relays, direct: true },
    { type: 'addresses', addresses: relays, mapped: [] },
    { type: 'refused', reason: 'denied' },
  ].map(encodeMessage),
  opening: [openingOf('call'), new CircuitHandshake(identity, Buffer.alloc(32, 1)).hello].map(
    (frame) => frame.subarray(4),
  ),
  directHello: [encodeDirectHello(identity, relays[0], Buffer.alloc(32)).subarray(4)],
  ...TUNNEL_CORPORA,
};

const end = clientFrame(OPCODE.text, 'end');
const data = clientFrame(OPCODE.binary, payload);

export const WEBSOCKET_CORPUS = [
  [
    data,
    clientFrame(OPCODE.binary, Buffer.alloc(200, 7)),
    end,
    clientFrame(OPCODE.close, [3, 232]),
  ],
  [
    clientFrame(OPCODE.binary, payload, { isLast: false }),
    clientFrame(OPCODE.ping, payload),
    clientFrame(OPCODE.more, payload),
    clientFrame(OPCODE.text, 'e', { isLast: false }),
    clientFrame(OPCODE.more, 'nd'),
  ],
  [clientFrame(OPCODE.pong), clientFrame(OPCODE.binary), data, clientFrame(OPCODE.close), end],
  [data, end, data],
  [data, clientFrame(OPCODE.binary, payload, { claims: 131_073 })],
].map((frames) => Buffer.concat(frames));

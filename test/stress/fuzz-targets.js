// What the fuzzer calls. A decoder may refuse with a WireError; any other error is a finding.
import assert from 'node:assert/strict';
import { isIP } from 'node:net';
import { verifyDirectHello } from '#dist/client/java/direct-handshake.js';
import { isHello } from '#dist/client/java/circuit-handshake.js';
import { decodeOpening, encodeOpening } from '#dist/client/handshake.js';
import { FrameParser } from '#dist/client/stream/frames.js';
import * as streamMessages from '#dist/client/stream/messages.js';
import { TunnelFrameParser } from '#dist/tunnel/frames.js';
import { readHeader } from '#dist/wire/frame.js';
import { decodeMessage, encodeMessage, withGoSignal } from '#dist/wire/messages.js';
import { readProxyHeader } from '#dist/net/transport/proxy-header.js';
import * as records from '#dist/wire/records.js';
import { WireError, tryDecode } from '#dist/wire/rules.js';
import { webSocket } from './fuzz-websocket.js';
import { TUNNEL_TARGETS } from './fuzz-tunnel.js';

/** What is accepted must survive being written and read again. */
const stable = (decode, encode) => (bytes) => {
  const value = tryDecode(() => decode(bytes));
  if (!value || value instanceof WireError) return undefined;
  const written = encode(value, bytes);
  assert.ok(encode(decode(written), written).equals(written));
  return value;
};

const message = stable(decodeMessage, ({ type, body }, frame) =>
  encodeMessage(type, body, readHeader(frame)).subarray(4),
);

/** A parser must report the same bytes and frames, however its input is split. */
const splitAlike = (Parser, step) => (bytes) => {
  function eventsOf(chunks) {
    const events = [];
    const parser = new Parser({
      data: (at, piece) =>
        events.push([...piece].map((byte, i) => `${at + step * i}=${byte}`).join()),
      control: (...frame) => events.push(JSON.stringify(frame)),
    });
    const fault = tryDecode(() => chunks.forEach((chunk) => parser.push(chunk)));
    return [events.join(), fault?.message];
  }
  const start = bytes.subarray(0, 200);
  const [first, second] = [start.at(-1), start.at(-2)]
    .map((byte = 0) => byte % (start.length + 1))
    .sort((a, b) => a - b);
  assert.deepEqual(
    eventsOf([start.subarray(0, first), start.subarray(first, second), start.subarray(second)]),
    eventsOf([start]),
  );
};

/** Returns undefined where `work` refuses its input with one of these errors. */
function unlessRefused(work, isRefusal) {
  try {
    return work();
  } catch (error) {
    if (isRefusal(error)) return undefined;
    throw error;
  }
}

const opening = stable(decodeOpening, (fields) => encodeOpening(fields).subarray(4));

export const TARGETS = {
  webSocket,
  streamFrames: splitAlike(FrameParser, 1),
  tunnelFrames: splitAlike(TunnelFrameParser, 0),
  streamMessage: stable(streamMessages.decodeMessage, streamMessages.encodeMessage),
  opening: (bytes) => assert.ok(opening(bytes) || !isHello(bytes)),
  directHello(bytes) {
    const isRefusal = ({ name }) => name === 'ProtocolError' || name === 'StreamError';
    assert.equal(
      unlessRefused(() => verifyDirectHello(bytes, Buffer.alloc(32, 1)), isRefusal),
      undefined,
    );
  },
  ...TUNNEL_TARGETS,
  frame(bytes) {
    const value = message(bytes);
    if (value?.type !== 'punch') return;
    const forwarded = decodeMessage(withGoSignal(bytes, 7).subarray(4));
    assert.deepEqual(forwarded.body, { ...value.body, goSignalMs: 7 });
  },
  proxyHeader(bytes) {
    const header = tryDecode(() => readProxyHeader(bytes));
    if (!header?.length) return;
    assert.deepEqual(readProxyHeader(bytes.subarray(0, header.length)), header);
    assert.ok(!header.ends || isIP(header.ends.remote.host));
  },
  peerRecord: stable(records.decodePeerRecord, records.encodePeerRecord),
  serviceRecord: stable(records.decodeServiceRecord, records.encodeServiceRecord),
};

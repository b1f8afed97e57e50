// What the fuzzer calls. A decoder may refuse with a WireError; any other error is a finding.
import assert from 'node:assert/strict';
import { isIP } from 'node:net';
import { readHeader } from '#dist/wire/frame.js';
import { decodeMessage, encodeMessage, withGoSignal } from '#dist/wire/messages.js';
import { readProxyHeader } from '#dist/net/proxy-header.js';
import * as records from '#dist/wire/records.js';
import { WireError, tryDecode } from '#dist/wire/rules.js';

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

export const TARGETS = {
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

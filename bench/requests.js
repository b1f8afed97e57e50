// Requests as Java peers send them: ready-made frames, one to a connection. The exported client
// would spend longer signing and verifying than the daemon does serving.
import { connect } from 'node:net';
import { encodeMessage } from '#dist/wire/messages.js';
import { newId, newSigner, signedPeer } from '../test/support/records.js';
import { inParallel } from '../test/support/wait.js';
import { Wire } from '../test/support/wire.js';
import { nextHost } from './subjects.js';

const signers = Array.from({ length: 500 }, () => newSigner());

export const registration = (namespace, { id = newId(), ...record } = {}) =>
  encodeMessage(
    'register',
    signedPeer({ ...signers[parseInt(id.slice(-6), 16) % 500], id }, namespace, record),
  );
export const discovery = (namespace, cursor = 0, limit = 0) =>
  encodeMessage('discover', { namespace, cursor, limit });

/** Sends the packets, `perConnection` at a time. Each must be answered, or else `refused`. */
export function sendAll(
  { port },
  packets,
  { perConnection = 1, refused = false, from = nextHost } = {},
) {
  return inParallel(16, packets.length / perConnection, async (n) => {
    const batch = packets.slice(n * perConnection, (n + 1) * perConnection);
    const wire = new Wire(
      connect({ port, host: '127.0.0.1', localAddress: from(n), noDelay: true }),
    );
    wire.write(...batch);
    for (let i = 0; i < batch.length; i++) {
      if (!(await wire.frame()) !== refused) throw new Error('a request did not end as expected');
    }
    wire.close();
  });
}

export const many = (length, make) => Array.from({ length }, (_, i) => make(i));

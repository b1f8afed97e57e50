// A game's traffic: small datagrams at a steady rate, which the service echoes.
import { createSocket } from 'node:dgram';
import { sleep, until } from '../../test/support/wait.js';
import { quantile } from '../measure.js';

const DATAGRAM_BYTES = 200;
const INTERVAL_MS = 20;
const LAST_ECHO_MS = 2000;

/** Returns a function that stops the datagrams, and resolves to their figures. */
export function startDatagrams(t, { host, port }) {
  const socket = createSocket('udp4');
  t.teardown(() => socket.close());
  const [sentAtMs, tripsMs] = [[], new Map()];
  socket.on('message', (datagram) => {
    const number = datagram.readUInt32BE();
    tripsMs.set(number, performance.now() - sentAtMs[number]);
  });
  let isSending = true;
  async function send() {
    // Each has a time of its own, since an interval timer drifts and would send fewer.
    for (let dueMs = performance.now(); isSending; dueMs += INTERVAL_MS) {
      const datagram = Buffer.alloc(DATAGRAM_BYTES);
      datagram.writeUInt32BE(sentAtMs.push(performance.now()) - 1);
      socket.send(datagram, port, host);
      await sleep(Math.max(0, dueMs + INTERVAL_MS - performance.now()));
    }
  }
  const sending = send();
  return async function finish() {
    isSending = false;
    await sending;
    await until(() => tripsMs.size === sentAtMs.length, LAST_ECHO_MS).catch(() => {});
    if (tripsMs.size === 0) throw new Error('no datagram came back');
    const allMs = [...tripsMs.values()];
    return {
      medianMs: quantile(allMs, 0.5),
      p95Ms: quantile(allMs, 0.95),
      sent: sentAtMs.length,
      lost: sentAtMs.length - tripsMs.size,
    };
  };
}

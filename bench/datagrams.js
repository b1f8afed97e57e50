// 20,000 datagrams of 1200 bytes a second through a tunnel on loopback.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { startBinary } from '../test/support/binary.js';
import { startTunnel } from '../test/support/tunnel.js';
import { sleep, until } from '../test/support/wait.js';
import { cpuUs } from './measure.js';

const PER_SECOND = 20_000;
const DATAGRAM_BYTES = 1200;
/** At first the code is not yet compiled and the stream's window is small, so that time is counted apart. */
const PHASE_SECONDS = { start: 2, steady: 10 };
/** A sender that has fallen behind catches up by no more than this at once. */
const MAX_BURST = 200;
/** Well above the 250 ms that a datagram may wait in the tunnel. */
const SETTLE_MS = 1000;
/** The benchmark's own sockets must not be where datagrams are lost. */
const BUFFER_BYTES = 4 * 1024 * 1024;

async function openSocket(t) {
  const socket = createSocket({ type: 'udp4', recvBufferSize: BUFFER_BYTES });
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  t.teardown(() => socket.close());
  return socket;
}

const tunnelWith = (flags) => (t) => async (servicePort) => {
  const relay = await startBinary(t);
  const { host, guest } = await startTunnel(t, `${servicePort}/udp`, [relay.route], flags);
  if (flags.length === 0) await until(() => guest.stderr.includes('direct'));
  return { port: guest.port, pids: [relay, host, guest].map(({ child }) => child.pid) };
};

/** Each takes a UDP service's port, and resolves to a port that leads to it, and the processes on the way. */
export const UDP_FORWARDERS = { tunnel: tunnelWith([]), relayed: tunnelWith(['--no-direct']) };

/** Resolves to the rate that it reached, which is lower than asked on a machine that is too busy. */
async function sendSteadily(socket, phase) {
  const datagram = Buffer.alloc(DATAGRAM_BYTES, phase);
  const count = PER_SECOND * PHASE_SECONDS[phase];
  const startMs = performance.now();
  const elapsedSeconds = () => (performance.now() - startMs) / 1000;
  for (let sent = 0; sent < count; await sleep(1)) {
    const due = Math.min(count, sent + MAX_BURST, PER_SECOND * elapsedSeconds());
    for (; sent < due; sent++) socket.send(datagram);
  }
  return count / elapsedSeconds();
}

/** The guest sends, and the service counts. */
export async function datagrams(forward, t) {
  const [service, client] = [await openSocket(t), await openSocket(t)];
  const { port, pids } = await forward(service.address().port);
  client.connect(port, '127.0.0.1');
  await once(client, 'connect');
  client.send('');
  await once(service, 'message', { signal: AbortSignal.timeout(15_000) });

  const arrived = { start: 0, steady: 0 };
  service.on('message', (datagram) => {
    const phase = datagram.toString('latin1', 0, 5) === 'start' ? 'start' : 'steady';
    if (datagram.length === DATAGRAM_BYTES) arrived[phase]++;
  });
  await sendSteadily(client, 'start');
  const startUs = cpuUs(pids);
  const datagramsPerSecond = await sendSteadily(client, 'steady');
  await sleep(SETTLE_MS);
  const lostPercent = (phase) => 100 * (1 - arrived[phase] / (PER_SECOND * PHASE_SECONDS[phase]));
  return {
    datagramsPerSecond,
    datagramsLostPercent: lostPercent('steady'),
    firstDatagramsLostPercent: lostPercent('start'),
    cpuPerDatagramUs: (cpuUs(pids) - startUs) / arrived.steady,
  };
}

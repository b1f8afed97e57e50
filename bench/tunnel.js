// The tunnel beside ssh -L, with iperf3 on loopback, and what a stream costs.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { Readable } from 'node:stream';
import { execute, launch, memoryKiB, startBinary } from '../test/support/binary.js';
import { sshOptions, startSshd } from '../test/support/ssh.js';
import { startTunnel } from '../test/support/tunnel.js';
import { sleep, until } from '../test/support/wait.js';
import { freePort } from '../test/support/wire.js';
import { quantile, repeat, roundTripUs } from './measure.js';

const GIB = 2 ** 30;

/** Each takes a service's port, and resolves to a local port that leads to it. */
export const FORWARDERS = {
  tunnel: (t) => async (servicePort) => {
    const { guest } = await startTunnel(t, servicePort, [(await startBinary(t)).route]);
    await until(() => guest.stderr.includes('direct'));
    return guest.port;
  },
  relayed: (t) => async (servicePort) => {
    const relay = await startBinary(t);
    return (await startTunnel(t, servicePort, [relay.route], ['--no-direct'])).guest.port;
  },
  ssh: (t) => async (servicePort) => {
    const [sshd, port] = [await startSshd(t), await freePort()];
    const forward = ['-v', '-N', '-L', `127.0.0.1:${port}:127.0.0.1:${servicePort}`];
    const ssh = launch(t, ['ssh', ...sshOptions(sshd, sshd.port), ...forward, '127.0.0.1']);
    await until(() => ssh.stderr.includes('Local forwarding listening'));
    return port;
  },
};

export async function iperf(forward, t) {
  const servicePort = await freePort();
  const server = launch(t, [
    'iperf3',
    '-s',
    '-B',
    '127.0.0.1',
    '-p',
    `${servicePort}`,
    '--forceflush',
  ]);
  await until(() => server.stdout.includes('listening'));
  const port = await forward(servicePort);
  const { stdout } = await execute('iperf3', [
    '-c',
    '127.0.0.1',
    '-p',
    `${port}`,
    '-t',
    '5',
    '-O',
    '1',
    '--json',
  ]);
  return { forwardedMBps: JSON.parse(stdout).end.sum_received.bits_per_second / 8e6 };
}

export async function forwardedEcho(forward, t) {
  const service = createServer({ noDelay: true }, (socket) =>
    socket.on('error', () => {}).pipe(socket),
  );
  await once(service.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => service.close());
  const client = connect({
    port: await forward(service.address().port),
    host: '127.0.0.1',
    noDelay: true,
  });
  t.teardown(() => client.destroy());
  client.on('error', () => {});
  const samples = await repeat(20_000, () => roundTripUs(client));
  return { forwardedRoundTripUs: quantile(samples.slice(5000), 0.5) };
}

/** Sends 10 GiB through a tunnel, and then goes on sending to a service that has stopped reading. */
export async function tunnelMemory(relay, t) {
  let receivedBytes = 0;
  const service = createServer((socket) => {
    t.teardown(() => socket.destroy());
    socket
      .on('error', () => {})
      .on('data', ({ length }) => {
        if ((receivedBytes += length) >= 10 * GIB) socket.pause();
      });
  });
  await once(service.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => service.close());
  const { host, guest } = await startTunnel(t, service.address().port, [relay.route]);
  const client = connect(guest.port, '127.0.0.1').on('error', () => {});
  t.teardown(() => client.destroy());
  const block = Buffer.alloc(1 << 20);
  new Readable({
    read() {
      this.push(block);
    },
  }).pipe(client);
  await until(() => receivedBytes >= 10 * GIB, 300_000, 100);
  await sleep(5000);
  const peakMiB = ({ child }) => memoryKiB(child.pid, 'VmHWM') / 1024;
  return { sharePeakMiB: peakMiB(host), joinPeakMiB: peakMiB(guest) };
}

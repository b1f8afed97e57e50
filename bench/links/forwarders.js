// The ways from the guest to the service. Each resolves to the address that the guest dials.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { BINARY, launch, startBinary } from '../../test/support/binary.js';
import { sshOptions, startSshd } from '../../test/support/ssh.js';
import { startShare } from '../../test/support/tunnel.js';
import { until } from '../../test/support/wait.js';
import { freePort } from '../../test/support/wire.js';
import { HOME_IP, RELAY_IP } from './network.js';

const onLoopback = (port) => ({ host: '127.0.0.1', port });

function forwardLate(source, sink, delayMs) {
  const later = (step) => setTimeout(step, delayMs);
  source.on('data', (chunk) => later(() => sink.write(chunk)));
  source.on('close', () => later(() => sink.end()));
  source.on('error', () => {});
}

/** A proxy adds the delay, because not every kernel has netem. */
async function startDelayProxy(t, { port, relayPort, delayMs }) {
  const proxy = createServer({ noDelay: true }, (peer) => {
    const relay = connect({ host: RELAY_IP, port: relayPort, noDelay: true });
    forwardLate(peer, relay, delayMs);
    forwardLate(relay, peer, delayMs);
  });
  await once(proxy.listen(port, RELAY_IP), 'listening');
  t.teardown(() => proxy.close());
}

/** Resolves to the relay's route. */
async function startRelay(t, delayMs) {
  const relayPort = await freePort();
  const port = delayMs ? await freePort() : relayPort;
  const route = `${RELAY_IP}:${port}`;
  await startBinary(t, { bind_addr: `${RELAY_IP}:${relayPort}`, advertised_routes: [route] });
  if (delayMs) await startDelayProxy(t, { port, relayPort, delayMs });
  return route;
}

async function startGuest(t, { link, service, inHome }, flags) {
  const route = await startRelay(t, link.relayDelayMs);
  const ports = [service.port, `${service.port}/udp`];
  const { invite } = await startShare(t, ports, [route], flags, [...inHome, BINARY]);
  // The guest has a loopback of its own, so TCP and UDP both keep the service's port number.
  const guest = launch(t, [BINARY, 'join', invite, ...flags]);
  await until(() => guest.stdout.includes('listening on'), 30_000);
  return Object.assign(guest, { port: service.port });
}

export const FORWARDERS = {
  plain: async (t, { service }) => service,
  async ssh(t, { service, inHome }) {
    const sshd = await startSshd(t, { host: HOME_IP, inside: inHome });
    const port = await freePort();
    const forward = ['-v', '-N', '-L', `127.0.0.1:${port}:127.0.0.1:${service.port}`];
    const ssh = launch(t, ['ssh', ...sshOptions(sshd, sshd.port), ...forward, HOME_IP]);
    await until(() => ssh.stderr.includes('Entering interactive session'));
    return onLoopback(port);
  },
  async direct(t, setup) {
    const guest = await startGuest(t, setup, []);
    await until(() => guest.stderr.includes(`direct ${HOME_IP}`), 30_000);
    return onLoopback(guest.port);
  },
  relayed: async (t, setup) => onLoopback((await startGuest(t, setup, ['--no-direct'])).port),
};

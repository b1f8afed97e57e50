import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { BINARY, launch } from './binary.js';
import { until } from './wait.js';
import { freePort } from './wire.js';

async function startUntil(t, command, pattern) {
  const program = launch(t, command);
  const [, found] = await until(() => {
    if (program.child.exitCode !== null) throw new Error(`it did not start: ${program.stderr}`);
    return pattern.exec(program.stdout);
  }, 30_000);
  return { program, found };
}

/** `command` is how the program is run. */
export async function startShare(t, service, relays, flags = [], command = [BINARY]) {
  const args = ['share', ...[service].flat().map(String), ...flags, '--relay', ...relays];
  const { program, found } = await startUntil(t, [...command, ...args], /^(nodera:.+)\n/);
  return Object.assign(program, { invite: found });
}

export async function startJoin(t, invite, flags = [], command = [BINARY]) {
  const args = ['join', invite, '--listen', `${await freePort()}`, ...flags];
  const { program, found } = await startUntil(
    t,
    [...command, ...args],
    /listening on \S+:(\d+)(\/udp)?\n/,
  );
  return Object.assign(program, { port: Number(found) });
}

export async function startTunnel(t, service, relays, flags, command) {
  const host = await startShare(t, service, relays, flags, command);
  return { host, guest: await startJoin(t, host.invite, flags, command) };
}

/** Resolves to the port of a loopback service that gives each socket to `serve`. */
export async function startService(t, serve, host = '127.0.0.1') {
  const sockets = new Set();
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    sockets.add(socket.on('close', () => sockets.delete(socket)));
    serve(socket.on('error', () => {}));
  });
  await once(server.listen({ port: 0, host, backlog: 4096 }), 'listening');
  t.teardown(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/** What a host's multiplexer needs, for one TCP service. */
export const servicesOf = (dial) => ({ admit: () => 1, dial });

/** A UDP socket on loopback. `inbox` holds what it has received, as `{ bytes, from }`. */
export async function startUdp(t, host = '127.0.0.1') {
  const socket = Object.assign(createSocket(host.includes(':') ? 'udp6' : 'udp4'), { inbox: [] });
  await once(socket.bind(0, host), 'listening');
  t.teardown(() => socket.close());
  socket.on('message', (bytes, from) => socket.inbox.push({ bytes, from }));
  return Object.assign(socket, {
    port: socket.address().port,
    next: () => until(() => socket.inbox.shift()),
  });
}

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
  const args = ['share', `${service}`, ...flags, '--relay', ...relays];
  const { program, found } = await startUntil(t, [...command, ...args], /^(nodera:.+)\n/);
  return Object.assign(program, { invite: found });
}

export async function startJoin(t, invite, flags = [], command = [BINARY]) {
  const args = ['join', invite, '--listen', `${await freePort()}`, ...flags];
  const { program, found } = await startUntil(t, [...command, ...args], /listening on \S+:(\d+)\n/);
  return Object.assign(program, { port: Number(found) });
}

export async function startTunnel(t, service, relays, flags, command) {
  const host = await startShare(t, service, relays, flags, command);
  return { host, guest: await startJoin(t, host.invite, flags, command) };
}

/** Resolves to the port of a loopback service that gives each socket to `serve`. */
export async function startService(t, serve) {
  const sockets = new Set();
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    sockets.add(socket.on('close', () => sockets.delete(socket)));
    serve(socket.on('error', () => {}));
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  t.teardown(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

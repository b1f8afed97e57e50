// What is measured. Each subject has a `pid`, and `circuit()` or a `port` to send requests to.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { Peer } from 'nodera-rendezvous';
import { launch, scratch, startBinary } from '../test/support/binary.js';
import { findProgram } from '../test/support/needs.js';
import { startPool } from '../test/support/pool.js';
import { loopbackHost } from '../test/support/script.js';
import { until } from '../test/support/wait.js';
import { freePort } from '../test/support/wire.js';

const RAW = { raw: true };
let hosts = 0;
/** Many source addresses, so that the default quotas stay on and are not reached. */
export const nextHost = () => loopbackHost(hosts++ % 16_384);

/** Peers of one world: hosts reserve at `hostRoute`, and callers come in at `callerRoute`. */
export function peersAt(t, hostRoute, callerRoute = hostRoute) {
  const world = { networkId: '0'.repeat(32), genesisHash: Buffer.alloc(32) };
  const peer = (route) => new Peer({ ...world, relays: [route], localAddress: nextHost() });
  return {
    async reserve() {
      const host = peer(hostRoute);
      t.teardown(() => host.close());
      await host.listen(() => {}, RAW);
    },
    /** Resolves to the caller's end and the host's, with the time that the call took in `setUpUs`. */
    async circuit(beforeCall = () => {}) {
      const host = peer(hostRoute);
      let answer;
      const answered = new Promise((resolve) => (answer = resolve));
      await host.listen((circuit) => {
        void host.close();
        answer(circuit);
      }, RAW);
      await beforeCall();
      const startedMs = performance.now();
      const ends = await Promise.all([peer(callerRoute).dial(host.id, RAW), answered]);
      for (const end of ends) t.teardown(() => end.on('error', () => {}).destroy());
      return Object.assign(ends, { setUpUs: 1000 * (performance.now() - startedMs) });
    },
  };
}

export const UNCAPPED = { reservation_max_bytes: 2 ** 40, circuit_idle_timeout_seconds: 600 };

export async function daemon(t) {
  const { child, port, route } = await startBinary(t, UNCAPPED);
  return { pid: child.pid, port, route, ...peersAt(t, route) };
}

/** Two members. CPU time is theirs together. */
const pooled = (crosses) => async (t) => {
  const [holder, other] = (await startPool(t, 2, UNCAPPED)).members;
  return {
    pid: [holder.child.pid, other.child.pid],
    ...peersAt(t, holder.route, (crosses ? other : holder).route),
  };
};
export const POOLED = { 'one member': pooled(false), 'across members': pooled(true) };

export async function accepting(port) {
  const socket = connect(port, '127.0.0.1');
  const isUp = await once(socket, 'connect').catch(() => false);
  socket.destroy();
  return isUp;
}

export async function haproxy(t) {
  const backend = createServer({ noDelay: true }, (socket) => socket.on('error', () => {}));
  await once(backend.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => backend.close());
  const port = await freePort();
  const config = join(scratch(t), 'haproxy.cfg');
  const timeouts = ['connect', 'client', 'server'].map((name) => `timeout ${name} 1m`);
  const proxy = [
    'mode tcp',
    `bind 127.0.0.1:${port}`,
    `server b 127.0.0.1:${backend.address().port}`,
  ];
  writeFileSync(
    config,
    `global\nmaxconn 1000\nlisten relay\n${[...proxy, ...timeouts].join('\n')}\n`,
  );
  const { child } = launch(t, [findProgram('haproxy'), '-db', '-f', config]);
  await Promise.all([once(backend, 'connection'), until(() => accepting(port))]);
  return {
    pid: child.pid,
    async circuit() {
      const near = connect({ port, host: '127.0.0.1', noDelay: true }).on('error', () => {});
      const [far] = await once(backend, 'connection');
      for (const end of [near, far]) t.teardown(() => end.destroy());
      return [near, far];
    },
  };
}

/** The least that any Node server pays for a connection: accept, answer, close. */
export async function bare(t) {
  const port = await freePort();
  const source = `const answer = Buffer.from('0000000100', 'hex');
    require('node:net').createServer({ noDelay: true }, (socket) => {
      socket.on('data', () => socket.write(answer)).on('error', () => {});
    }).listen(${port}, '127.0.0.1');`;
  const { child } = launch(t, [process.execPath, '-e', source]);
  await until(() => accepting(port));
  return { pid: child.pid, port };
}

// What a tunnel's connections live through, with the real programs.
import { join } from 'node:path';
import t from 'tap';
import { execute, scratch, startBinary } from '../support/binary.js';
import { needs } from '../support/needs.js';
import { startJoin, startService, startShare, startTunnel } from '../support/tunnel.js';
import { sleep, until } from '../support/wait.js';
import { Dialler } from '../support/wire.js';

const RELAYED = ['--no-direct'];

/** Node itself can read a reset as an end, so the client is in Python. It prints how each answer ended. */
const ASK = `import socket, sys
def ending(half_closes):
    with socket.create_connection(('127.0.0.1', int(sys.argv[1])), timeout=10) as client:
        client.sendall(b'h' if half_closes else b'o')
        if half_closes: client.shutdown(socket.SHUT_WR)
        try:
            while client.recv(65536): pass
        except ConnectionResetError:
            return 'reset'
        return 'end'
print(*{ending(i % 2) for i in range(100)})`;

t.test('a reset behind data stays a reset, after a half-close too', needs('python3'), async (t) => {
  const service = await startService(t, (socket) => {
    const cut = () => socket.write('the start of an answer', () => socket.resetAndDestroy());
    socket.once('data', (first) => (`${first}` === 'h' ? socket.on('end', cut) : cut()));
  });
  const { guest } = await startTunnel(t, service, [(await startBinary(t)).route], RELAYED);
  t.equal((await execute('python3', ['-c', ASK, `${guest.port}`])).stdout, 'reset\n');
});

t.test(
  'a connection to a host that has fallen silent is served, once, by the next host',
  async (t) => {
    const received = [];
    const service = await startService(t, (socket) =>
      socket.on('data', (chunk) => received.push(`${chunk}`)).pipe(socket),
    );
    const start = [service, [(await startBinary(t)).route], ['--key', join(scratch(t), 'key')]];
    const first = await startShare(t, ...start);
    const guest = await startJoin(t, first.invite);
    await until(() => guest.stderr.includes('direct'));
    first.child.kill('SIGSTOP');
    await sleep(1500);
    const wire = await new Dialler(t, guest.port).open();
    const echoed = wire.reaches(wire, 'patient');
    await sleep(200);
    await first.stop('SIGKILL');
    await startShare(t, ...start);
    t.ok(await echoed);
    t.strictSame(received, ['patient']);
  },
);

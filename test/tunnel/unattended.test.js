// --stdio, --wait, --hold, signals, and what the commands say when something fails.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import t from 'tap';
import { admin } from '../support/admin.js';
import { BINARY, execute, launch, scratch, startBinary } from '../support/binary.js';
import { echo } from '../support/peers.js';
import { startJoin, startService, startShare, startTunnel } from '../support/tunnel.js';
import { sleep, until } from '../support/wait.js';
import { Dialler, freePort } from '../support/wire.js';

const { route } = await startBinary(t);
const says = (program, pattern) => until(() => pattern.test(program.stderr), 30_000);

async function stdio(t, service) {
  const file = `${scratch(t)}/invite`;
  writeFileSync(file, `\ufeff${(await startShare(t, service, [route])).invite}\r\n`, 'utf16le');
  return launch(t, [BINARY, 'join', '--invite-file', file, '--stdio']);
}

t.test(
  '--stdio passes on a half-close, and exits only when its last byte has arrived',
  async (t) => {
    let received;
    const guest = await stdio(
      t,
      await startService(t, (socket) => {
        socket.end('bye');
        received = sleep(1000).then(() => buffer(socket));
      }),
    );
    await once(guest.child.stdout, 'end');
    const data = randomBytes(8 << 20);
    guest.child.stdin.end(data);
    t.strictSame([await guest.exited, guest.stdout, guest.stderr], [0, 'bye', '']);
    t.ok((await received).equals(data));
  },
);

t.test('--stdio exits 1 with the cause if the service is down, and 0 at a hang-up', async (t) => {
  const refused = await stdio(t, await freePort());
  t.equal(await refused.exited, 1);
  t.match(refused.stderr, /cannot reach its service/);
  const guest = await stdio(t, await startService(t, (socket) => socket.write('hello')));
  await until(() => guest.stdout);
  t.equal(await guest.stop('SIGHUP'), 0);
});

t.test('the invite leaves the process list, or comes from standard input', async (t) => {
  const host = await startShare(t, await startService(t, echo), [route]);
  const guest = await startJoin(t, host.invite);
  t.notMatch(readFileSync(`/proc/${guest.child.pid}/cmdline`, 'latin1'), host.invite.slice(-20));
  const piped = launch(t, [BINARY, 'join', '--invite-file', '-', '--listen', '0']);
  piped.child.stdin.end(host.invite);
  await once(piped.child.stdout, 'data');
  t.equal(await piped.stop(), 0, 'SIGTERM right after the first line');
  t.ok(await says(host, /works only on this machine/));
});

t.test(
  'with --wait both outlast a missing relay and a hang-up, and a signal ends the wait',
  async (t) => {
    const [later, key] = [`127.0.0.1:${await freePort()}`, `${scratch(t)}/key`];
    const share = [
      BINARY,
      'share',
      `${await startService(t, echo)}`,
      '--relay',
      later,
      '--key',
      key,
      '--wait',
    ];
    const first = launch(t, share);
    await says(first, /waiting for a relay: nothing listens/);
    t.equal(await first.stop('SIGINT'), 0);
    const { stdout: invite } = await execute(BINARY, ['invite', 'add', 'ana', '--key', key]);
    const both = [launch(t, share), launch(t, [BINARY, 'join', invite, '--listen', '0', '--wait'])];
    for (const program of both) await says(program, /waiting for/);
    for (const { child } of both) child.kill('SIGHUP');
    await startBinary(t, { bind_addr: later });
    const [, port] = await until(() => /:(\d+)\n/.exec(both[1].stdout), 30_000);
    const wire = await new Dialler(t, Number(port)).open();
    t.ok(await wire.reaches(wire, 'hello'));
  },
);

t.test(
  'a spent budget and a pause are told as such, and --hold ends the wait for a path',
  async (t) => {
    const relay = await startBinary(t, { relay_monthly_bytes: '1GB' });
    const { host, guest } = await startTunnel(
      t,
      await startService(t, echo),
      [relay.route],
      ['--no-direct', '--hold', '2s'],
    );
    const wire = await new Dialler(t, guest.port).open();
    await wire.reaches(wire, 'hello');
    await admin(relay, 'budget', '--used', '1GB');
    for (const program of [host, guest])
      t.ok(await says(program, /budget for this month is spent/));
    t.equal((await wire.rest()).length, 0);
    await admin(relay, 'pause');
    for (const program of [host, guest]) t.ok(await says(program, /paused/));
  },
);

t.test('a wrong clock is told as such', async (t) => {
  const preload = `${scratch(t)}/late.cjs`;
  writeFileSync(preload, 'const { now } = Date; Date.now = () => now() - 86_400_000;');
  const host = await startShare(t, 1, [route], [], [process.execPath, '-r', preload, BINARY]);
  t.ok(await says(host, /cannot register: this machine's clock/));
});

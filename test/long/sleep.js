// It does nothing but wait, so it can run beside other tests.
import t from 'tap';
import { startBinary } from '../support/binary.js';
import { echo } from '../support/peers.js';
import { startService, startTunnel } from '../support/tunnel.js';
import { sleep } from '../support/wait.js';
import { Dialler } from '../support/wire.js';

const echoes = (wire) => wire.reaches(wire, 'e');
t.setTimeout(300_000);

t.test(
  'a connection outlasts a sleep of its guest that is longer than two minutes',
  { timeout: 300_000 },
  async (t) => {
    const { guest } = await startTunnel(t, await startService(t, echo), [
      (await startBinary(t)).route,
    ]);
    const local = new Dialler(t, guest.port);
    const wire = await local.open();
    await echoes(wire);
    guest.child.kill('SIGSTOP');
    await sleep(140_000);
    const fresh = await local.open();
    guest.child.kill('SIGCONT');
    t.strictSame(await Promise.all([echoes(wire), echoes(fresh)]), [true, true]);
  },
);

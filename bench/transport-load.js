// Loads one transport, and prints what that cost a process: transport-load.js <pid> <route> <TCP route>
// It is a program of its own because Node reads NODE_EXTRA_CA_CERTS only as it starts.
import { memoryKiB } from '../test/support/binary.js';
import { withTeardown } from '../test/support/script.js';
import { inParallel } from '../test/support/wait.js';
import { bulk } from './circuits.js';
import { peersAt } from './subjects.js';

const [pid, route, tcpRoute] = process.argv.slice(2);
const BURST = Buffer.alloc(256 * 1024);

/** The first hundred are not counted, since they also load and compile code. */
async function memoryPer(count, open) {
  await inParallel(16, 100, open);
  const before = memoryKiB(pid);
  await inParallel(16, count, open);
  return (memoryKiB(pid) - before) / count;
}

function sendBurst(from, to) {
  let left = BURST.length;
  from.write(BURST);
  return new Promise((resolve) => to.on('data', ({ length }) => (left -= length) || resolve()));
}

const figures = await withTeardown(async (t) => {
  // Only the caller is on the transport, so the daemon and nginx each have one such leg and one plain leg.
  const { circuit } = peersAt(t, tcpRoute, route);
  // These counts stay within the memory that the daemon allows for TLS.
  const ReservationKiB = await memoryPer(1000, peersAt(t, route).reserve);
  const CircuitKiB = await memoryPer(300, async () => {
    const [caller, host] = await circuit();
    await Promise.all([sendBurst(caller, host), sendBurst(host, caller)]);
  });
  const subject = { pid, mebibytes: 512 };
  const up = await bulk({ ...subject, circuit });
  const down = await bulk({ ...subject, circuit: async () => (await circuit()).toReversed() });
  return { ReservationKiB, CircuitKiB, PerMiBUs: (up.cpuPerMiBUs + down.cpuPerMiBUs) / 2 };
});
console.log(JSON.stringify(figures));

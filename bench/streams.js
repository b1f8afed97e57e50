// What a relayed stream costs, with both of its ends in this process.
import { once } from 'node:events';
import { startBinary } from '../test/support/binary.js';
import { startLink } from '../test/support/link.js';
import { echo, newWorld } from '../test/support/peers.js';
import { sleep } from '../test/support/wait.js';
import { bulk } from './circuits.js';
import { quantile } from './measure.js';

/** Streams through a relay with default limits, so that the changes of circuit count too. */
export async function streams(t) {
  const { child, route } = await startBinary(t);
  const { peer } = newWorld(t, route);
  async function circuit() {
    const host = peer();
    const answered = new Promise((resolve) => void host.listen(resolve));
    await once(host, 'reachability');
    const ends = await Promise.all([peer().dial(host.id), answered]);
    t.teardown(() => ends[0].destroy());
    return ends;
  }
  return { pid: child.pid, circuit };
}

/** Both ends and the relay together. */
export async function endToEnd(subject) {
  const { cpuPerMiBUs } = await bulk({ ...subject, pid: [subject.pid, process.pid] });
  return { endToEndUs: cpuPerMiBUs };
}

/** Echoes a byte every 2 ms for 15 s, over a round trip of 40 ms, while circuits last 3 s each. */
export async function handover(_subject, t) {
  const link = await startLink(t, await startBinary(t, { reservation_max_duration_seconds: 3 }));
  link.delayMs = 20;
  const { peer } = newWorld(t, `127.0.0.1:${link.port}`);
  const host = peer();
  await host.listen(echo);
  const stream = await peer().dial(host.id);
  t.teardown(() => stream.destroy());
  const [sentMs, delaysMs] = [[], []];
  let changes = 0;
  stream
    .on('path', () => changes++)
    .on('data', ({ length }) => {
      for (const atMs of sentMs.splice(0, length)) delaysMs.push(performance.now() - atMs);
    });
  for (const endMs = performance.now() + 15_000; performance.now() < endMs; await sleep(2)) {
    sentMs.push(performance.now());
    stream.write('.');
  }
  if (changes < 4) throw new Error('the circuit did not change');
  return { handoverRoundTrips: quantile(delaysMs, 1) / quantile(delaysMs, 0.5) - 1 };
}

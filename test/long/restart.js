// Restarts at full length and size.
import t from 'tap';
import { many, registration, sendAll } from '../../bench/requests.js';
import { startBinary } from '../support/binary.js';
import { JavaLikePeer } from '../support/java-like.js';
import { startPool, untilReady } from '../support/pool.js';
import { newNamespace } from '../support/records.js';
import { loopbackHost } from '../support/script.js';
import { until } from '../support/wait.js';
import { freePort } from '../support/wire.js';

t.test('after a drain of 20 s, Java-like hosts are back within 2 s', async (t) => {
  const bind_addr = `127.0.0.1:${await freePort()}`;
  const settings = { bind_addr, drain_grace_seconds: 20, reservation_ttl_seconds: 10 };
  const first = await startBinary(t, settings);
  const namespace = newNamespace();
  const hosts = many(20, (i) => new JavaLikePeer(first, namespace, loopbackHost(i)));
  for (const host of hosts) {
    await host.start();
    t.teardown(() => host.stop());
  }
  await first.circuit();
  await first.stop();
  await first.logged('drain-timeout');

  const second = await startBinary(t, settings, { dir: first.dir });
  const listeningMs = performance.now();
  t.equal((await second.listAll(namespace)).length, hosts.length);
  const guest = new JavaLikePeer(second, namespace, '127.0.0.2');
  for (const { id } of hosts)
    await until(async () => (await guest.call(id, 0)) === 'whole', 40_000, 20);
  const tookMs = Math.round(performance.now() - listeningMs);
  t.ok(tookMs < 2000, `all were called ${tookMs} ms after the listening line`);
});

t.test('a rolling restart that waits for /readyz keeps 100,000 records', async (t) => {
  const { members } = await startPool(t, 3, { registration_ttl_seconds: 3000 });
  const worlds = many(50, () => newNamespace());
  await sendAll(
    members[0],
    many(100_000, (i) => registration(worlds[i % 50])),
    { perConnection: 50 },
  );
  const counts = async () =>
    Promise.all(members.map(async (each) => (await each.metrics()).records));
  await until(async () => (await counts()).every((count) => count === 100_000), 60_000, 100);

  for (const [i, member] of members.entries()) {
    // A kill saves no directory, so all of it has to come from the others.
    await member.stop('SIGKILL');
    const startedMs = performance.now();
    members[i] = await member.startAgain();
    await untilReady(members[i], 120_000);
    const tookMs = Math.round(performance.now() - startedMs);
    t.equal((await members[i].metrics()).records, 100_000, `ready after ${tookMs} ms`);
  }
  t.strictSame(await counts(), [100_000, 100_000, 100_000]);
});

// Three real daemons behind a real HAProxy.
import t from 'tap';
import { runBinary } from '../../support/binary.js';
import { JavaLikePeer } from '../../support/java-like.js';
import { needs } from '../../support/needs.js';
import { STORE, seesMembers, startBalancer, startPool } from '../../support/pool.js';
import { newNamespace, newSigner, signedPeer } from '../../support/records.js';
import { seeded } from '../../support/script.js';
import { sleep } from '../../support/wait.js';

const NEEDS = needs(STORE, 'haproxy');
const BALANCED = { proxy_protocol_from: ['127.0.0.1'] };

t.test('members see the real peer, by either version of the PROXY protocol', NEEDS, async (t) => {
  const { members } = await startPool(t, 3, BALANCED);
  for (const option of ['send-proxy', 'send-proxy-v2']) {
    const balancer = await startBalancer(t, members, (config) =>
      config.replace('send-proxy-v2', option),
    );
    const { route } = await balancer.ask(
      'register',
      signedPeer(newSigner(), newNamespace()),
      '127.0.7.7',
    );
    t.match(route, /^127\.0\.7\.7:\d+$/);
    t.match(await runBinary(t, ['--probe', balancer.route]), {
      code: 0,
      stdout: `told to call "${balancer.route}"\n`,
    });
  }
});

t.test('a rolling restart cuts no circuit, and loses no call', NEEDS, async (t) => {
  const { members } = await startPool(t, 3, { ...BALANCED, drain_grace_seconds: 10 });
  const balancer = await startBalancer(t, members);
  const ns = newNamespace();
  const random = seeded(7);
  const peers = Array.from(
    { length: 50 },
    (_, i) => new JavaLikePeer(balancer, ns, `127.0.9.${i + 1}`),
  );
  await Promise.all(peers.map((peer) => peer.start()));

  const outcomes = { 'at once': 0, 'on one retry': 0, refused: 0, cut: 0 };
  let calling = true;
  const callers = peers.map(async (peer, i) => {
    while (calling) {
      const target = peers[(i + 1 + random(49)) % 50].id;
      let outcome = await peer.call(target, random(20));
      const isRetried = outcome === 'refused';
      if (isRetried) {
        await sleep(500);
        outcome = await peer.call(target, random(20));
      }
      if (outcome === 'whole') outcome = isRetried ? 'on one retry' : 'at once';
      outcomes[outcome]++;
    }
  });
  for (const [i, member] of members.entries()) {
    await sleep(2000);
    t.equal(await member.stop(), 0);
    members[i] = await member.startAgain();
    await seesMembers(members);
  }
  await sleep(2000);
  calling = false;
  await Promise.all(callers);
  for (const peer of peers) peer.stop();

  t.has(outcomes, { refused: 0, cut: 0 }, JSON.stringify(outcomes));
  t.ok(outcomes['at once'] > 200);
  t.equal(
    (await balancer.discover(ns)).records.length,
    50,
    'no record was lost, though none was refreshed',
  );
});

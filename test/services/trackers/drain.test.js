import { once } from 'node:events';
import t from 'tap';
import { startBinary } from '../../support/binary.js';
import { fakeTracker } from '../../support/fake-services.js';
import { echo, exchange, newWorld } from '../../support/peers.js';
import { until } from '../../support/wait.js';

t.test("a drain sends a peer to the relay that a tracker's list names", async (t) => {
  const tracker = await fakeTracker(t);
  const silent = Object.assign(await fakeTracker(t), { answer() {} });
  const staying = await startBinary(t, { tracker_endpoints: [tracker.route] });
  await until(() => tracker.announces.length === 1);
  const score = { availability: 1, rttP50Ms: 1, rttP95Ms: 1, capacity: 1, freshness: 1 };
  tracker.ack.entries = [
    { ...tracker.announces[0], score: { ...score, reporters: 1, composite: 1 } },
  ];
  const leaving = await startBinary(t, { tracker_endpoints: [silent.route, tracker.route] });
  await leaving.logged('listed by a tracker');

  const { peer } = newWorld(t, leaving.route);
  const host = peer();
  await host.listen(echo);
  leaving.child.kill('SIGTERM');
  t.strictSame(await once(host, 'moved'), [staying.route]);
  t.equal(await exchange(peer({ relays: [staying.route] }).dial(host.id), 'moved'), 'moved');
  t.equal(await leaving.exited, 0);
  t.strictSame(
    tracker.heard.slice(1).map((r) => r.lifecycle),
    ['serving', 'draining', 'stopped'],
  );
});

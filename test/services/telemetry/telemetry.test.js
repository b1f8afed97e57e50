import t from 'tap';
import { startBinary } from '../../support/binary.js';
import { fakeCollector } from '../../support/fake-services.js';
import { startOnFakeClock } from '../../support/in-process.js';
import { newId, newSigner, signedPeer } from '../../support/records.js';
import { sleep, until } from '../../support/wait.js';

async function setUp(t, settings) {
  const collector = await fakeCollector(t);
  const telemetry = { telemetry_endpoint: collector.route, telemetry_interval_seconds: 1 };
  const rig = await startOnFakeClock(t, { ...telemetry, ...settings });
  const received = async (count) => {
    await until(() => collector.batches.length === count);
    await sleep(10);
    return collector.batches.at(-1).events;
  };
  await received(1);
  function nextWindow() {
    rig.clock.advance(30_000);
    return received(collector.batches.length + 1);
  }
  return { ...rig, collector, nextWindow };
}

t.test('a punch counts as a success unless the pair then opens a circuit', async (t) => {
  const { net, ns, clock, nextWindow, collector, status } = await setUp(t);
  async function peer(...candidates) {
    const signer = newSigner();
    const all = candidates.map(([kind, address]) => ({ kind, address, priority: 1 }));
    await net.register(signedPeer(signer, ns, { issuedAtMs: clock.wallMs(), candidates: all }));
    return { id: signer.id, wire: await net.reserve(ns, signer.id) };
  }
  async function punch(source, target) {
    const signal = {
      namespace: ns,
      source: source.id,
      target: target.id,
      candidates: [],
      goSignalMs: 0,
    };
    (await net.open()).send('punch', signal);
    await target.wire.next();
  }
  const easy = await peer(['relay', '192.0.2.1:1'], ['host', '127.0.0.1:9']);
  const alsoEasy = await peer(['public', '127.0.0.1:8']);
  const hard = await peer(['host', '192.168.1.2:9'], ['public', '127.0.0.1:9']);
  await punch(easy, alsoEasy);
  await punch(alsoEasy, easy);
  await punch(easy, hard);
  await punch({ id: newId() }, hard);
  await net.dial(ns, easy.id, undefined, hard.id);
  await easy.wire.next();
  const events = await nextWindow();
  t.strictSame(
    events.slice(1).map(({ name, attrs }) => [name, attrs]),
    [
      ['rendezvous.punch', { attempts: 1, successes: 1, nat_pair: 'easy_easy' }],
      ['rendezvous.punch', { attempts: 1, successes: 0, nat_pair: 'easy_hard' }],
      ['rendezvous.punch', { attempts: 1, successes: 1, nat_pair: 'unknown' }],
      ['rendezvous.relay', { circuits: 1, denied: 0 }],
    ],
  );
  t.match(await nextWindow(), {
    length: 2,
    0: { attrs: { registrations: 0, window_seconds: 30 } },
  });
  t.match(collector.batches[0].install, /^[0-9a-f]{32}$/);
  t.notMatch(JSON.stringify(collector.batches), status().nodeId);
});

t.test(
  'at most 240 events wait for a collector, and a refused batch is not sent again',
  async (t) => {
    const { collector, nextWindow, lines } = await setUp(t);
    collector.reply = undefined;
    for (let i = 0; i < 130; i++) await nextWindow();
    collector.reply = { error: 'no' };
    t.equal((await nextWindow()).length, 240);
    t.equal((await nextWindow()).length, 2);
    t.equal(lines.filter(({ msg }) => msg.includes('telemetry')).length, 1);
  },
);

t.test('telemetry starts with the platform, under an id that outlasts a restart', async (t) => {
  const { route, batches } = await fakeCollector(t);
  const first = await startBinary(t, { telemetry_endpoint: route });
  await until(() => batches.length === 1);
  await first.stop();
  await startBinary(t, { telemetry_endpoint: route }, { dir: first.dir });
  await until(() => batches.length === 2);
  t.strictSame(Object.keys(batches[0].events[0].attrs), ['os', 'arch']);
  t.equal(batches[1].install, batches[0].install);
});

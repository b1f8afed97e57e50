import { EventEmitter } from 'node:events';
import t from 'tap';
import { Trackers } from '#dist/services/trackers/trackers.js';
import { OwnRecord } from '#dist/daemon/own-record.js';
import { Problems } from '#dist/util/problems.js';
import { Identity } from '#dist/wire/identity.js';
import { decodeServiceRecord } from '#dist/wire/records.js';
import { FakeClock } from '../../support/fake-clock.js';
import { fakeTracker } from '../../support/fake-services.js';
import { memoryLog, settingsWith } from '../../support/in-process.js';
import { entry, newSigner } from '../../support/records.js';
import { until } from '../../support/wait.js';

function setUp(...fakes) {
  const clock = new FakeClock(Date.now());
  const { log, lines } = memoryLog();
  const load = { refusals: 0 };
  const settings = settingsWith({ tracker_endpoints: fakes.map(({ route }) => route) });
  const relay = Object.assign(new EventEmitter(), { circuits: { size: 2 } });
  const core = {
    clock,
    log,
    problems: new Problems(log),
    identity: Identity.generate(),
    server: { listeners: { addresses: [{ host: '192.0.2.1', port: 5 }] } },
    directory: { sizes: { records: 3 } },
    relay,
    activity: { refusals: load },
  };
  const ownRecord = new OwnRecord(core, settings);
  const trackers = new Trackers({ ...core, ownRecord }, settings);
  function reload(changes) {
    Object.assign(settings, changes);
    ownRecord.reload();
    trackers.reload();
  }
  const settled = () => until(() => trackers.all().every(({ busy }) => !busy));
  async function after(ms) {
    await settled();
    clock.advance(ms);
    await settled();
  }
  return { clock, trackers, lines, load, relay, after, reload };
}

t.test('a tracker sets the pace, between 5 s and half the life of the record', async (t) => {
  for (const [asked, gapMs] of [
    [0, 5000],
    [60, 60_000],
    [2 ** 32 - 1, 150_000],
  ]) {
    const tracker = await fakeTracker(t, { nextAnnounceAfterSeconds: asked });
    const { after } = setUp(tracker);
    await after(gapMs - 1);
    t.equal(tracker.heard.length, 1);
    await after(1);
    t.equal(tracker.heard.length, 2);
  }
});

t.test('the record has the bound address, the load and the last window', async (t) => {
  const tracker = await fakeTracker(t, { nextAnnounceAfterSeconds: 121 });
  const { after, load } = setUp(tracker);
  for (const refusals of [7, 9]) {
    load.refusals = refusals;
    await after(121_000);
  }
  t.match(tracker.heard[0], { routes: ['192.0.2.1:5'], activeSessions: 3, activeCircuits: 2 });
  t.strictSame(
    tracker.heard.map((record) => record.rejectedLastWindow),
    [0, 7, 2],
  );
});

t.test('the log says once that a tracker is gone, and once that it is back', async (t) => {
  const tracker = await fakeTracker(t);
  const { after, lines } = setUp(tracker);
  const { answer } = tracker;
  await after(0);
  const faults = [(w) => w.close(), (w) => w.write('garbage'), (w) => w.write('\0\0\0\x01?')];
  for (tracker.answer of [...faults, answer, answer]) await after(120_000);
  t.equal(tracker.heard.length, 6);
  t.strictSame(
    lines.map(({ msg }) => msg),
    ['listed by a tracker', 'a tracker is not answering', 'a tracker is back'],
  );
});

t.test('a drain waits behind an announce still under way', async (t) => {
  const tracker = await fakeTracker(t);
  const { answer } = tracker;
  const slow = new Promise((resolve) => (tracker.answer = resolve));
  const { trackers, after } = setUp(tracker);
  const wire = await slow;
  trackers.drain('shutdown', 12_345);
  void trackers.stop();
  await new Promise((resolve) => setTimeout(resolve, 50));
  t.equal(tracker.heard.length, 1);
  tracker.answer = answer;
  answer(wire);
  await after(999_000);
  t.strictSame(
    tracker.heard.map(({ lifecycle, drainDeadlineMs }) => [lifecycle, drainDeadlineMs]),
    [
      ['serving', 0],
      ['draining', 12_345],
      ['stopped', 0],
    ],
  );
});

t.test('replacements are merged across trackers, and go when they expire', async (t) => {
  const signer = newSigner();
  const brief = entry('brief:1', {
    expiresAtMs: Date.now() + 60_000,
    score: { availability: 700 },
  });
  const { trackers, after } = setUp(
    await fakeTracker(t, { entries: [entry('both:1', { signer }), brief] }),
    await fakeTracker(t, { entries: [entry('both:1', { signer, score: { availability: 900 } })] }),
  );
  const routes = () => trackers.replacements().map((e) => decodeServiceRecord(e.record).routes[0]);
  await after(0);
  t.strictSame(routes(), ['both:1', 'brief:1']);
  await after(70_000);
  t.strictSame(routes(), ['both:1']);
});

t.test('reloads reach a tracker in order, and new routes reach it soon', async (t) => {
  const tracker = await fakeTracker(t);
  const { reload, after } = setUp(tracker);
  reload({ tracker_endpoints: [] });
  reload({ tracker_endpoints: [tracker.route] });
  await after(1000);
  reload({ advertised_routes: ['elsewhere:1'] });
  await after(5000);
  t.strictSame(
    tracker.heard.map((r) => r.lifecycle),
    ['serving', 'stopped', 'serving', 'serving'],
  );
});

t.test(
  'a reloaded refresh interval becomes the window in which refusals are counted',
  async (t) => {
    const tracker = await fakeTracker(t, { nextAnnounceAfterSeconds: 11 });
    const { reload, after, load } = setUp(tracker);
    reload({ refresh_interval_seconds: 10 });
    load.refusals = 7;
    await after(11_000);
    t.equal(tracker.heard[1].rejectedLastWindow, 7);
  },
);

t.test('while the budget is spent, trackers are told draining, again and again', async (t) => {
  const fake = await fakeTracker(t);
  const { relay, after } = setUp(fake);
  await after(1000);
  relay.unavailable = 'budget-exhausted';
  await after(1000);
  await after(120_000);
  relay.unavailable = undefined;
  await after(1000);
  t.strictSame(
    fake.heard.map(({ lifecycle, drainDeadlineMs }) => [lifecycle, drainDeadlineMs > 0]),
    [
      ['serving', false],
      ['draining', true],
      ['draining', true],
      ['serving', false],
    ],
  );
});

import { readFileSync } from 'node:fs';
import t from 'tap';
import { RangeSet } from '#dist/net/ranges.js';
import { MAX_LIFTED } from '#dist/services/admin/bans.js';
import { FakeClock } from '../../support/fake-clock.js';
import { startOnFakeClock } from '../../support/in-process.js';
import { newId, newSigner, signedPeer } from '../../support/records.js';
import { inParallel } from '../../support/wait.js';

const RANGE = '192.0.2.0/24';
const HOUR_MS = 3_600_000;

/** A daemon whose bans are shared, as in a pool, but whose messages the test delivers. */
async function startMember(t, clock = new FakeClock()) {
  const bans = (await startOnFakeClock(t, {}, clock)).sharedBans();
  const announced = [];
  bans.share((state) => announced.push(state));
  const hear = (other) => other.bans.states().forEach((state) => bans.merge(state));
  return { bans, clock, announced, hear };
}

t.test('dropping many records lets other work run', async (t) => {
  const { directory, clock, ns } = await startOnFakeClock(t);
  const [signer, issuedAtMs] = [newSigner(), clock.wallMs()];
  for (let i = 0; i < 500; i++)
    directory.admit(signedPeer({ ...signer, id: newId() }, ns, { issuedAtMs }), '192.0.2.1', true);

  const dropping = directory.dropRecords(() => true);
  t.ok(directory.sizes.records > 0, 'some are left for a later turn');
  clock.advance(HOUR_MS);
  t.ok((await dropping) < 500, 'those that lapse meanwhile are not removed twice');
  t.has(directory.sizes, { records: 0, namespaces: 0 });
});

t.test('a reload that denies many connections lets other work run', async (t) => {
  const limits = { per_ip_request_quota: 0 };
  const { net, ns, relay, server, reload } = await startOnFakeClock(t, limits);
  await inParallel(8, 250, () => net.reserve(ns, newId(), '127.0.0.2'));

  reload({ denied_addresses: ['127.0.0.2'] });
  t.ok(relay.sizes.reservations > 0, 'some are left for a later turn');
  await server.reloaded;
  t.equal(relay.sizes.reservations, 0);
});

t.test('a /64 overlaps the ranges around it and inside it, until they are deleted', async (t) => {
  const ranges = new RangeSet(['2001:db8::1', '2001:db8::2', '2001:db8:1::/48']);
  t.ok(ranges.overlaps('2001:db8:1:7::/64'));
  t.notOk(ranges.overlaps('2001:db8:0:1::/64'));
  ranges.delete('2001:db8::1');
  t.notOk(ranges.includes('2001:db8::1'));
  t.ok(ranges.overlaps('2001:db8:0:0::/64'));
  ranges.delete('2001:db8::2');
  t.notOk(ranges.overlaps('2001:db8:0:0::/64'));
});

t.test('a lifting beats a ban that was made by a clock that is ahead', async (t) => {
  const [a, b] = [await startMember(t), await startMember(t)];
  a.clock.stepWall(HOUR_MS);
  a.bans.set(RANGE, Infinity);
  b.hear(a);
  b.bans.delete(RANGE);
  b.hear(a);
  a.hear(b);
  t.strictSame([a.bans.all(), b.bans.all()], [[], []]);
});

t.test('a ban that was shortened and has ended does not come back', async (t) => {
  const [a, absent] = [await startMember(t), await startMember(t)];
  a.bans.set(RANGE, a.clock.wallMs() + HOUR_MS);
  absent.hear(a);
  a.bans.set(RANGE, a.clock.wallMs() + 1000);
  a.clock.advance(5000);
  a.hear(absent);
  absent.clock.advance(5000);
  absent.hear(a);
  t.strictSame([a.bans.all(), absent.bans.all()], [[], []]);
  a.clock.advance(HOUR_MS);
  t.strictSame(a.bans.states(), [], 'it is forgotten once the longer ban would have ended');
});

t.test('a member passes on each change once, and keeps only so many liftings', async (t) => {
  const { bans, clock, announced } = await startMember(t);
  const liftings = Array.from({ length: MAX_LIFTED + 1 }, (_, i) => ({
    range: `10.0.${i >> 8}.${i & 255}`,
    untilMs: 0,
    changedMs: i,
    keepUntilMs: Infinity,
  }));
  for (const state of liftings) bans.merge(state);
  clock.advance(1000);
  for (const state of liftings) bans.merge(state);
  t.equal(announced.length, liftings.length);
  t.equal(bans.states().length, MAX_LIFTED);
});

t.test('a daemon alone keeps nothing of a lifted ban', async (t) => {
  const daemon = await startOnFakeClock(t);
  const bans = daemon.sharedBans();
  bans.set(RANGE, Infinity);
  bans.delete(RANGE);
  await bans.save();
  t.notMatch(readFileSync(daemon.statePath('bans.json'), 'utf8'), RANGE);
});

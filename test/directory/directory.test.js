import t from 'tap';
import { Directory } from '#dist/directory/directory.js';
import { decodeBody } from '#dist/wire/messages.js';
import { decodePeerRecord } from '#dist/wire/records.js';
import { FakeClock } from '../support/fake-clock.js';
import { settingsWith } from '../support/in-process.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';

const DAY_MS = 86_400_000;
const LEAVE = { event: 'unregister' };

function setUp(changes) {
  const clock = new FakeClock();
  const settings = settingsWith(changes);
  const directory = new Directory(clock, settings);
  const ns = newNamespace();
  const sign = (signer, { namespace = ns, ...record } = {}) =>
    signedPeer(signer, namespace, { issuedAtMs: clock.wallMs(), ...record });
  const send = (signed, from = '192.0.2.1', withinQuota = true) => {
    const result = directory.admit(signed, from, withinQuota);
    return typeof result === 'string' ? result : 'admitted';
  };
  const page = (cursor = 0, limit = 0) => {
    const body = decodeBody('peers', directory.page(ns, cursor, limit).subarray(4));
    return { ...body, ids: body.records.map(({ record }) => decodePeerRecord(record).id) };
  };
  const register = (signer, record) => send(sign(signer, record));
  return { clock, settings, directory, ns, sign, send, register, page, peer: newSigner() };
}

t.test('the first failing step gives the reason', async (t) => {
  const { sign, send, register, peer } = setUp({ max_records_per_namespace: 1 });
  register(peer);
  const rival = newSigner(peer.id);
  const forge = (signed) => ({ ...signed, signature: Buffer.alloc(64) });
  const huge = [{ kind: 'host', address: 'a'.repeat(4096), priority: 0 }];
  const stale = sign(rival, { issuedAtMs: 1 });
  t.equal(send(forge(sign(rival, { issuedAtMs: 1, candidates: huge })), 'a', false), 'too-large');
  t.equal(send(forge(stale), 'a', false), 'quota');
  t.equal(send(forge(stale)), 'bad-signature');
  t.equal(send(stale), 'stale-record');
  t.equal(register(rival), 'identity-mismatch');
  t.equal(register(newSigner()), 'namespace-full');
});

t.test('the namespace limit is named before the record limit', async (t) => {
  const { register, peer } = setUp({ max_namespaces: 1, max_records: 1 });
  register(peer);
  t.equal(register(newSigner(), { namespace: newNamespace() }), 'namespace-limit');
  t.equal(register(newSigner()), 'record-limit');
  t.equal(register(newSigner(), LEAVE), 'admitted', 'a departure needs no room');
});

t.test('the skew is inclusive, both ways', async (t) => {
  const { clock, register } = setUp();
  const at = (offsetMs) => register(newSigner(), { issuedAtMs: clock.wallMs() + offsetMs });
  t.strictSame([-300_000, 300_000].map(at), ['admitted', 'admitted']);
  t.strictSame([-300_001, 300_001].map(at), ['stale-record', 'stale-record']);
});

t.test(
  'a lease ends exactly at its TTL or its own expiry, whatever the wall clock does',
  async (t) => {
    const { clock, register, page, peer } = setUp();
    register(peer);
    register(newSigner(), { expiresAtMs: clock.wallMs() + 1000 });
    register(newSigner(), { expiresAtMs: clock.wallMs() });
    clock.stepWall(DAY_MS);
    function countAfter(ms) {
      clock.advance(ms);
      return page().ids.length;
    }
    t.strictSame([999, 1].map(countAfter), [2, 1]);
    clock.stepWall(-2 * DAY_MS);
    t.strictSame([298_999, 1].map(countAfter), [1, 0]);
  },
);

t.test('a record replayed from elsewhere neither moves nor prolongs it', async (t) => {
  const { clock, directory, ns, sign, send, page, peer } = setUp();
  const signed = sign(peer);
  send(signed, 'home');
  clock.advance(200_000);
  t.equal(send(signed, 'elsewhere'), 'admitted');
  t.equal(directory.registeredFrom(ns, peer.id), 'home');
  clock.advance(100_000);
  t.strictSame(page().ids, []);
  send(sign(peer), 'home');
  clock.advance(1);
  send(sign(peer), 'moved');
  t.equal(directory.registeredFrom(ns, peer.id), 'moved', 'a new record does move it');
});

t.test('the raw form of a key is the same key', async (t) => {
  const { register, peer } = setUp();
  register(peer);
  t.equal(register(peer, { publicKey: peer.publicKey.subarray(12) }), 'admitted');
});

t.test('a departure from one world does not make records for another stale', async (t) => {
  const { register, peer } = setUp();
  register(peer, LEAVE);
  t.equal(register(peer), 'stale-record');
  t.equal(register(peer, { namespace: newNamespace() }), 'admitted');
});

t.test('a binding outlasts its lease by 24 hours', async (t) => {
  const { clock, directory, register, peer } = setUp();
  const rival = newSigner(peer.id);
  register(peer);
  clock.advance(300_000 + DAY_MS - 1);
  t.equal(register(rival), 'identity-mismatch');
  clock.advance(1);
  t.match(directory.sizes, { records: 0, namespaces: 0, bindings: 0 });
  t.equal(register(rival), 'admitted');
});

t.test('lapsed bindings and departures are bounded, oldest out first', async (t) => {
  const { clock, directory, register } = setUp({ max_records: 2 });
  const peers = [newSigner(), newSigner(), newSigner()];
  for (const peer of peers) {
    register(peer);
    register(newSigner(), LEAVE);
    clock.advance(300_000);
  }
  t.match(directory.sizes, { bindings: 2, departures: 2 });
  t.equal(register(newSigner(peers[1].id)), 'identity-mismatch');
  t.equal(register(newSigner(peers[0].id)), 'admitted');
});

t.test('lapsed records neither show nor count before they have been cleared', async (t) => {
  const limits = { max_records_per_namespace: 202, max_records: 402, max_namespaces: 2 };
  const { clock, register, page } = setUp(limits);
  const other = newNamespace();
  for (let i = 0; i < 400; i++) {
    register(newSigner(), {
      expiresAtMs: clock.wallMs() + 1 + i,
      ...(i % 2 && { namespace: other }),
    });
  }
  const live = [newSigner(), newSigner()]
    .filter(register)
    .map(({ id }) => id)
    .sort();
  clock.skip(1000);
  t.match(page(0, 1), { ids: [live[0]], nextCursor: 1 });
  t.match(page(1, 1), { ids: [live[1]], nextCursor: 0 });
  t.equal(register(newSigner()), 'admitted');
  t.equal(register(newSigner(), { namespace: newNamespace() }), 'admitted');
});

t.test('a page follows every change', async (t) => {
  const { clock, sign, send, register, page, peer } = setUp();
  register(peer);
  t.strictSame(page().ids, [peer.id]);
  clock.advance(1);
  const refreshed = sign(peer, { event: 'refresh' });
  send(refreshed);
  t.same(page().records, [refreshed]);
  register(peer, LEAVE);
  t.strictSame(page().ids, []);
});

t.test('a page stays within the protocol cap whatever the page limit', async (t) => {
  const { register, page, directory, ns } = setUp({ discover_page_limit: 5000 });
  const candidates = [{ kind: 'host', address: 'a'.repeat(3850), priority: 0 }];
  for (let i = 0; i < 4100; i++) register(newSigner(), { candidates });
  t.ok(directory.page(ns, 0, 0).length - 4 <= 2 ** 24);
  const first = page();
  t.equal(first.ids.length + page(first.nextCursor).ids.length, 4100);
});

t.test("a departure does not push out someone else's lapsed binding", async (t) => {
  const { clock, register, peer } = setUp({ max_records: 1 });
  const passing = newSigner();
  register(peer);
  clock.advance(300_000);
  register(passing);
  register(passing, LEAVE);
  t.equal(register(newSigner(peer.id)), 'identity-mismatch');
});

t.test('large records share a ceiling in bytes, which never stops an ordinary one', async (t) => {
  const { clock, sign, send, register, peer } = setUp({ max_records_per_namespace: 99_999 });
  const large = { candidates: [{ kind: 'host', address: 'a'.repeat(3850), priority: 0 }] };
  const another = () => send(sign({ ...peer, id: newId() }, large));
  const early = newSigner();
  register(early, large);
  let admitted = 0;
  while (admitted < 10_000 && another() === 'admitted') admitted++;
  t.ok(admitted > 9000 && admitted < 9200, `${admitted}`);
  t.equal(register(early, large), 'admitted', 'a refresh at the same size needs no more room');
  t.equal(register(peer), 'admitted');
  t.equal(register(peer, large), 'record-limit', 'nor can a refresh grow past it');
  clock.advance(300_000);
  t.equal(another(), 'admitted');
});

t.test('a full directory still takes a refresh', async (t) => {
  const { register, peer } = setUp({ max_records: 1 });
  register(peer);
  t.equal(register(peer, { event: 'refresh' }), 'admitted');
});

t.test('the same record sent again from its own address prolongs the lease', async (t) => {
  const { clock, sign, send, page, peer } = setUp();
  const signed = sign(peer);
  send(signed);
  clock.advance(200_000);
  send(signed);
  clock.advance(200_000);
  t.strictSame(page().ids, [peer.id]);
});

t.test('discover_page_limit caps every page, and a new value applies at once', async (t) => {
  const { settings, register, page } = setUp({ discover_page_limit: 2 });
  for (let i = 0; i < 4; i++) register(newSigner());
  t.equal(page(0, 99).ids.length, 2);
  settings.discover_page_limit = 3;
  t.equal(page().ids.length, 3);
});

t.test('an IPv6 registration belongs to its /64', async (t) => {
  const { directory, ns, sign, send, peer } = setUp();
  send(sign(peer), '2001:db8::1');
  t.equal(directory.registeredFrom(ns, peer.id), '2001:db8:0:0::/64');
});

t.test('a cached page does not list a record whose timer is late', async (t) => {
  const { clock, register, page, peer } = setUp();
  register(peer);
  page();
  clock.skip(300_000);
  t.strictSame(page().ids, []);
});

t.test(
  'a departure is remembered for as long as a replay could pass the clock check',
  async (t) => {
    const { clock, sign, send, register, peer } = setUp({ clock_skew_seconds: 2 * 86_400 });
    const replay = sign(peer);
    register(peer, LEAVE);
    clock.advance(2 * DAY_MS);
    t.equal(send(replay), 'stale-record');
  },
);

t.test('an id stays bound for as long as it has a record in any world', async (t) => {
  const { clock, register, peer } = setUp({ registration_ttl_seconds: 2 * 86_400 });
  const lasting = { expiresAtMs: clock.wallMs() + 2 * DAY_MS };
  register(peer, { namespace: newNamespace(), ...lasting });
  register(peer, { expiresAtMs: clock.wallMs() + 1 });
  clock.advance(DAY_MS + 1);
  t.equal(register(newSigner(peer.id)), 'identity-mismatch');
});

t.test('a peer that returns after a lapse keeps its binding past the 24 hours', async (t) => {
  const { clock, register, peer } = setUp();
  register(peer);
  clock.advance(300_000 + DAY_MS - 1000);
  register(peer);
  clock.advance(2000);
  t.equal(register(newSigner(peer.id)), 'identity-mismatch');
});

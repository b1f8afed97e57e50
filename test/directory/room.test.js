import t from 'tap';
import { Directory } from '#dist/directory/directory.js';
import { FakeClock } from '../support/fake-clock.js';
import { settingsWith } from '../support/in-process.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';

const HOG = '192.0.2.66';
const LIGHT = '192.0.2.1';
const OTHER = '192.0.2.2';
const signer = newSigner();

function setUp(changes) {
  const clock = new FakeClock();
  const directory = new Directory(clock, settingsWith(changes));
  const displaced = [];
  directory.on('displaced', (table) => displaced.push(table));
  function register(from, namespace, { id = newId(), ...record } = {}) {
    const signed = signedPeer({ ...signer, id }, namespace, {
      issuedAtMs: clock.wallMs(),
      ...record,
    });
    const result = directory.admit(signed, from, true);
    return typeof result === 'string' ? result : 'admitted';
  }
  function fill(count, from, namespace) {
    const added = Array.from({ length: count }, () => ({
      ns: namespace ?? newNamespace(),
      id: newId(),
    }));
    for (const { ns, id } of added) register(from, ns, { id });
    return added;
  }
  const isListed = ({ ns, id }) => directory.registeredFrom(ns, id) !== undefined;
  return { clock, directory, displaced, register, fill, isListed, ns: newNamespace() };
}

t.test('a full world takes newcomers until its largest address is down to 64', async (t) => {
  const { register, fill, displaced, ns } = setUp({ max_records_per_namespace: 66 });
  fill(66, HOG, ns);
  t.equal(register(HOG, ns), 'namespace-full');
  t.equal(register(LIGHT, ns), 'admitted');
  t.equal(register(OTHER, ns), 'admitted');
  t.equal(register(OTHER, ns), 'namespace-full');
  t.strictSame(displaced, ['world_records', 'world_records']);
});

t.test('the /64s of one IPv6 /48 hold one share', async (t) => {
  const { register, ns } = setUp({ max_records_per_namespace: 70 });
  for (let i = 0; i < 70; i++) register(`2001:db8:1:${i}::1`, ns);
  t.equal(register('2001:db8:1:999::1', ns), 'namespace-full');
  t.equal(register('2001:db8:2::1', ns), 'admitted');
});

t.test('a full directory displaces a record in any world, which keeps its binding', async (t) => {
  const { clock, directory, register, fill, isListed, displaced, ns } = setUp({ max_records: 71 });
  const [light] = fill(1, LIGHT);
  const crowd = fill(70, HOG);
  t.equal(register(OTHER, ns), 'admitted');
  const lost = crowd.filter((record) => !isListed(record));
  t.match(
    [lost.length, isListed(light), displaced, directory.sizes.records],
    [1, true, ['records'], 71],
  );
  const thief = signedPeer(newSigner(lost[0].id), ns, { issuedAtMs: clock.wallMs() });
  t.equal(directory.admit(thief, OTHER, true), 'identity-mismatch');
});

t.test('a record counts for the address that last refreshed it', async (t) => {
  const { clock, register, fill, ns } = setUp({ max_records: 65 });
  const [moving] = fill(65, HOG, ns);
  clock.advance(1);
  register(LIGHT, ns, { id: moving.id });
  t.equal(register(OTHER, ns), 'record-limit');
});

t.test('a namespace is displaced whole, unless a light user has a record there', async (t) => {
  const { directory, register, fill, isListed, displaced } = setUp({ max_namespaces: 66 });
  const [shared, oldest] = fill(66, HOG);
  const [light] = fill(1, LIGHT, shared.ns);
  const [neighbour] = fill(1, HOG, oldest.ns);
  t.equal(register(HOG, newNamespace()), 'namespace-limit');
  t.equal(register(OTHER, newNamespace()), 'admitted');
  t.strictSame([shared, light, oldest, neighbour].map(isListed), [true, true, false, false]);
  t.equal(register(OTHER, newNamespace()), 'namespace-limit', 'the hog now holds 64');
  t.match([displaced, directory.sizes.namespaces], [['namespaces'], 66]);
});

t.test('an address protects namespaces only while it has 64 records or fewer', async (t) => {
  const { register, fill, ns } = setUp({ max_namespaces: 66 });
  const [first] = fill(65, HOG);
  fill(1, LIGHT, first.ns);
  const [leaver] = fill(63, LIGHT, ns);
  t.equal(register(OTHER, newNamespace()), 'namespace-limit');
  fill(1, LIGHT, ns);
  register(LIGHT, ns, { id: leaver.id, event: 'unregister' });
  t.equal(register(OTHER, newNamespace()), 'namespace-limit', 'back at 64, it protects again');
  fill(1, LIGHT, ns);
  t.equal(register(OTHER, newNamespace()), 'admitted');
});

t.test('a large record displaces one of the address with the most large records', async (t) => {
  const { register, displaced, ns } = setUp({ max_records_per_namespace: 99_999 });
  const large = { candidates: [{ kind: 'host', address: 'a'.repeat(3850), priority: 0 }] };
  while (register(HOG, ns, large) === 'admitted');
  t.equal(register(LIGHT, ns, large), 'admitted');
  t.strictSame(displaced, ['large_records']);
});

t.test('a refresh at the same size is taken even far past a lowered limit', async (t) => {
  const settings = settingsWith();
  const directory = new Directory(new FakeClock(Date.now()), settings);
  const record = signedPeer(signer, newNamespace());
  directory.admit(signedPeer(newSigner(), newNamespace()), LIGHT, true);
  directory.admit(record, LIGHT, true);
  Object.assign(settings, { max_records: 1, max_namespaces: 1, max_records_per_namespace: 1 });
  t.type(directory.admit(record, LIGHT, true), 'object');
});

t.test('another copy of the directory drops the displaced record too', async (t) => {
  const { clock, directory, register, fill, ns } = setUp({ max_records_per_namespace: 70 });
  const copy = new Directory(
    clock,
    settingsWith({ max_records_per_namespace: 70, discover_page_limit: 50 }),
  );
  directory.on('update', (update) => copy.replica.merge(update));
  fill(70, HOG, ns);
  register(LIGHT, ns);
  t.equal(copy.sizes.records, 70);
  for (const cursor of [0, 50]) t.same(copy.page(ns, cursor, 0), directory.page(ns, cursor, 0));
});

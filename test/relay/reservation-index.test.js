import t from 'tap';
import { ReservationIndex } from '#dist/relay/reservation-index.js';
import { FakeClock } from '../support/fake-clock.js';
import { newId, newNamespace } from '../support/records.js';

const ns = newNamespace();
const id = newId();

t.test('a spent reservation never ousts its successor, whatever the clocks say', async (t) => {
  const index = new ReservationIndex(new FakeClock(), {
    registeredFrom() {},
    mayBeCalled: () => true,
  });
  const reservation = (stampMs, ...replaces) => ({
    namespace: ns,
    peer: id,
    address: 'a',
    stampMs,
    replaces,
  });
  const spent = reservation(2000);
  const live = reservation(1000);
  for (const each of [live, spent]) index.add(each);
  index.remove(spent);
  t.equal(index.choose(ns, id), live);

  const newer = reservation(3000, 1000);
  for (const each of [newer, live]) index.add(each);
  t.strictSame(index.list(ns, id), [newer], 'one granted with knowledge of it does');
});

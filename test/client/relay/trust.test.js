// What a peer believes of the records and notices that relays hand it.
import { Identity } from 'nodera-rendezvous';
import t from 'tap';
import { verifiedDrain } from '#dist/client/relay/drain.js';
import { newWorld } from '../../support/peers.js';
import { newSigner, signedPeer, signedService } from '../../support/records.js';
import { fakeService } from '../../support/wire.js';

/** A relay that answers every request with whatever is in `records` by then. */
const relayListing = (t, records) =>
  fakeService(t, async (wire) => {
    while (await wire.next()) wire.send('peers', { nextCursor: 0, records });
  });

t.test('discovery leaves out a record whose id belongs to another key', async (t) => {
  const records = [];
  const { peer, namespace } = newWorld(t, await relayListing(t, records));
  const honest = newSigner();
  records.push(signedPeer(newSigner(Identity.generate().id), namespace));
  records.push(signedPeer(honest, namespace));

  t.strictSame(
    (await peer().discover()).map(({ id }) => id),
    [honest.id],
  );
});

t.test('a later relay may have a newer record for an id, but cannot change its key', async (t) => {
  const lists = [[], [], []];
  const routes = await Promise.all(lists.map((records) => relayListing(t, records)));
  const { peer, namespace } = newWorld(t, ...routes);
  const owner = newSigner();
  const nowMs = Date.now();
  lists[0].push(signedPeer(owner, namespace, { issuedAtMs: nowMs - 2000 }));
  lists[1].push(signedPeer(owner, namespace, { issuedAtMs: nowMs - 1000 }));
  lists[2].push(signedPeer(newSigner(owner.id), namespace, { issuedAtMs: nowMs }));

  const [found, ...others] = await peer().discover();
  t.strictSame([found.publicKey, found.issuedAtMs, others], [owner.publicKey, nowMs - 1000, []]);
});

t.test('a drain notice counts only while its record is current and says draining', async (t) => {
  const noticeOf = (lifecycle) => ({
    ...signedService(newSigner(), { lifecycle, issuedAtMs: 1000, expiresAtMs: 5000 }),
    entries: [],
    reason: 'update',
  });
  t.has(verifiedDrain(noticeOf('draining'), 4999), { reason: 'update' });
  t.equal(verifiedDrain(noticeOf('draining'), 5000), undefined);
  t.equal(verifiedDrain(noticeOf('serving'), 4999), undefined);
});

t.test('a relay that a record names is dialled only if its address is allowed', async (t) => {
  const hangUp = (wire) => wire.next().then(() => wire.close());
  const guest = newWorld(t, await fakeService(t, hangUp)).peer();
  const { id, publicKey } = Identity.generate();
  const called = new Set();
  const named = async (name) =>
    fakeService(t, (wire) => {
      called.add(name);
      return hangUp(wire);
    });
  // On Linux, a connection to 0.0.0.0 arrives at this test's listener on loopback.
  const unspecified = (await named('unspecified')).replace('127.0.0.1', '0.0.0.0');
  const routes = [unspecified, await named('loopback')];
  const candidates = routes.map((address) => ({ kind: 'relay', address, priority: 1 }));

  await t.rejects(guest.dial({ id, publicKey, candidates }), { reason: 'closed' });
  t.strictSame([...called], ['loopback']);
});

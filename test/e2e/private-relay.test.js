// allowed_keys: only the owner's machines may host, and anyone may call them.
import t from 'tap';
import { admin, adminJson } from '../support/admin.js';
import { reload, runBinary, scratch, startBinary, writeConfig } from '../support/binary.js';
import { startOnFakeClock } from '../support/in-process.js';
import { echo } from '../support/peers.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { startJoin, startService, startShare } from '../support/tunnel.js';
import { Dialler } from '../support/wire.js';

const hexOf = ({ publicKey }) => publicKey.subarray(-32).toString('hex');
const STRANGER = '127.0.0.7';

t.test('only a listed key is called, and only at the address of its record', async (t) => {
  const [owner, guest] = [newSigner(), newSigner()];
  const { net, ns, clock } = await startOnFakeClock(t, { allowed_keys: [hexOf(owner)] });
  const register = (signer, world, from, event = 'register') =>
    net.register(signedPeer(signer, world, { issuedAtMs: clock.wallMs(), event }), from);
  const refusalOf = async ({ id }) => (await (await net.dial(ns, id)).next()).detail;
  t.equal(await register(guest, ns, STRANGER), 'denied');
  t.equal(await register(guest, newNamespace(), STRANGER, 'unregister'), 'admitted');
  t.strictSame(
    [await register(owner, ns), await register(guest, ns, STRANGER)],
    ['admitted', 'admitted'],
  );

  const guestHolder = await net.reserve(ns, guest.id, STRANGER);
  await net.reserve(ns, owner.id, STRANGER);
  t.strictSame(
    [await refusalOf(guest), await refusalOf(owner)],
    ['no-reservation', 'no-reservation'],
  );
  const punch = {
    namespace: ns,
    source: owner.id,
    target: guest.id,
    candidates: [],
    goSignalMs: 0,
  };
  (await net.open()).send('punch', punch);
  t.match(await guestHolder.next(), { type: 'punch' }, 'a guest can still punch');
  const host = await net.reserve(ns, owner.id);
  await net.dial(ns, owner.id, STRANGER, newId());
  t.match(await host.next(), { type: 'incoming' });

  clock.advance(1);
  await register(owner, ns, undefined, 'unregister');
  t.equal(await register(guest, ns, STRANGER), 'denied', 'the world closes with its host');
});

t.test('a denied share prints its key, which admin lists, and a reload lets it host', async (t) => {
  const relay = await startBinary(t, { allowed_keys: [hexOf(newSigner())] });
  const [service, flags] = [await startService(t, echo), ['--key', `${scratch(t)}/key`]];
  const denied = await runBinary(t, ['share', `${service}`, ...flags, '--relay', relay.route]);
  t.match(denied, { code: 1, stdout: /^$/, stderr: /private.+allowed_keys.+ [0-9a-f]{64}\n$/ });
  const key = denied.stderr.trim().slice(-64);
  t.match(await adminJson(relay, 'worlds'), [{ deniedKeys: [key] }]);
  t.match((await admin(relay, 'worlds')).stdout, key);
  t.match(await runBinary(t, ['--probe', relay.route]), { code: 0, stdout: /is private/ });

  await reload(relay, { allowed_keys: [` ${key.toUpperCase()}`] });
  const guest = await startJoin(t, (await startShare(t, service, [relay.route], flags)).invite);
  const wire = await new Dialler(t, guest.port).open();
  t.ok(await wire.reaches(wire, 'hello'));
});

t.test(
  'a key that is cut short, or an empty variable over the list, refuses the start',
  async (t) => {
    const check = (allowed_keys, env) =>
      runBinary(t, ['--config', writeConfig(scratch(t), { allowed_keys })], env);
    t.match(await check(['ab']), { code: 1, stderr: /64 hex digits/ });
    t.match(await check(['ab'.repeat(32)], { NODERA_RENDEZVOUS_ALLOWED_KEYS: '' }), {
      code: 1,
      stderr: /would drop the list/,
    });
  },
);

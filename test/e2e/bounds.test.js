import { readFileSync } from 'node:fs';
import t from 'tap';
import { MAX_QUOTA_WINDOWS, Quota } from '#dist/util/quota.js';
import { BINARY, startBinary } from '../support/binary.js';
import { FakeClock } from '../support/fake-clock.js';
import { needs, onLinux } from '../support/needs.js';
import { newId, newNamespace, newSigner, signedPeer } from '../support/records.js';
import { inParallel, until } from '../support/wait.js';

const ns = newNamespace();
const id = newId();

t.test('max_connections refuses newcomers, and gives slots back', async (t) => {
  const daemon = await startBinary(t, { max_connections: 3, max_connections_per_ip: 0 });
  const { host, caller } = await daemon.circuit();
  const holder = await daemon.reserve(ns, id);
  t.equal(await daemon.discover(ns, '127.0.0.5'), undefined);
  await daemon.logged('connection-limit');
  t.ok(await caller.reaches(host, 'fine'));
  holder.close();
  t.ok(await until(() => daemon.discover(ns)));
});

t.test('max_connections is lowered to fit the descriptor limit', needs('prlimit'), async (t) => {
  const daemon = await startBinary(t, {}, { command: ['prlimit', '--nofile=150', BINARY] });
  t.match(await daemon.logged('lowered'), { level: 40, max_connections: 54 });
  const holders = [];
  await inParallel(1, 60, async () => holders.push(await daemon.reserve(ns, newId())));
  t.equal(holders.filter(({ grant }) => grant?.accepted).length, 54);
});

t.test('calls, punches and reservations refused by a drain all count as queries', async (t) => {
  const daemon = await startBinary(t, { per_ip_query_quota: 3, per_ip_request_quota: 1 });
  await daemon.circuit({ from: '127.0.0.2' });
  daemon.child.kill('SIGTERM');
  await daemon.logged('draining');
  const punch = { namespace: ns, source: id, target: id, candidates: [], goSignalMs: 0 };
  const puncher = (await daemon.open()).send('punch', punch);
  puncher.socket.end();
  await puncher.rest();
  t.equal((await (await daemon.dial(ns, id)).next()).detail, 'draining');
  t.equal((await daemon.reserve(ns, id)).grant.reason, 'draining');
  t.equal((await daemon.discover(ns)).detail, 'quota');
  t.equal(await daemon.register(signedPeer(newSigner(), ns)), 'admitted');
});

t.test('a flood of addresses neither grows the quota table nor locks anyone out', async (t) => {
  const quota = new Quota(
    new FakeClock(),
    () => 1000,
    () => ({ requests: 0 }),
  );
  const flood = Array.from(
    { length: MAX_QUOTA_WINDOWS + 10 },
    (_, i) => ++quota.of(`${i}`).requests === 1,
  );
  t.strictSame([flood.every(Boolean), quota.size], [true, MAX_QUOTA_WINDOWS]);
});

t.test('reservations and both legs of a circuit have TCP keepalive', onLinux, async (t) => {
  const daemon = await startBinary(t);
  await Promise.all([daemon.circuit(), daemon.reserve(ns, id), daemon.open()]);
  const port = daemon.port.toString(16).toUpperCase().padStart(4, '0');
  // An established socket (01) of the daemon's, whose running timer is the keepalive (02).
  const withKeepalive = new RegExp(`^ *\\d+: \\w+:${port} \\S+ 01 \\S+ 02:`, 'gm');
  t.ok(await until(() => readFileSync('/proc/net/tcp', 'utf8').match(withKeepalive)?.length === 3));
});

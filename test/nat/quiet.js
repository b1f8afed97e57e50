// Ten quiet minutes behind Caddy, which is too long for CI. Needs root, iproute2, nftables and Caddy.
import t from 'tap';
import { sleep } from '../support/wait.js';
import { buildFilteredNetwork } from './filtered-network.js';

const QUIET_MS = 600_000;
const PATIENT = { timeout: QUIET_MS + 240_000 };
t.setTimeout(PATIENT.timeout);

t.test('a tunnel through Caddy outlasts ten quiet minutes', PATIENT, async (t) => {
  const { allow, share, visit, connections } = await buildFilteredNetwork(t, {
    isBehindCaddy: true,
  });
  allow('a', 443);
  allow('b', 443);
  const invite = await share();
  const { guest, echo } = await visit(invite);
  t.equal(await echo(50e6), 'intact');
  await sleep(QUIET_MS);
  t.equal(await echo(50e6), 'intact', 'the same connection goes on');
  t.notMatch(guest.stderr, /no path|lost/, 'the guest always had a path');
  t.ok(await connections('ws'));
  t.equal(await (await visit(invite)).echo(1000), 'intact', 'the host still takes new guests');
  t.comment(guest.stderr);
});

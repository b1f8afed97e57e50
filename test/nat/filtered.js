// A guest with an ordinary invite, behind real firewalls and proxies.
// Needs root, iproute2, nftables, Squid, microsocks and Caddy.
import t from 'tap';
import { until } from '../support/wait.js';
import { buildFilteredNetwork } from './filtered-network.js';
import { startSocks, startSquid } from './proxies.js';

const BYTES = 100e6;
/** tap writes into a test's options, and tests that share one object do not run side by side. */
const patient = () => ({ timeout: 240_000 });
t.setTimeout(900_000);

// This one is timed, so it runs before the others start.
await t.test('a silently dropped TCP route costs a guest at most 3 s', patient(), async (t) => {
  const { allow, share, visit } = await buildFilteredNetwork(t);
  const invite = await share();
  async function joinMsThrough(port) {
    allow('a', port);
    const { joinMs, echo, leave } = await visit(invite);
    t.equal(await echo(1000), 'intact');
    await leave();
    return joinMs;
  }
  // A busy machine only adds time, so the best of a few tries is the true figure.
  let [openMs, droppedMs] = [Infinity, Infinity];
  for (let tries = 0; tries < 5 && !(droppedMs - openMs <= 3000); tries++) {
    openMs = Math.min(openMs, await joinMsThrough(25601));
    droppedMs = Math.min(droppedMs, await joinMsThrough(443));
  }
  t.ok(droppedMs - openMs <= 3000, `it cost ${Math.round(droppedMs - openMs)} ms`);
});

t.jobs = 3;

t.test('a stream goes on over wss:// when the firewall closes under it', patient(), async (t) => {
  const { allow, share, visit, connections } = await buildFilteredNetwork(t);
  allow('a', 25601);
  allow('b', 25601);
  const { echo } = await visit(await share());
  t.equal(await echo(1000), 'intact');
  t.equal(await connections('wss'), 0);
  allow('a', 443, '25601 quota until 20 mbytes');
  t.equal(await echo(BYTES), 'intact', 'TCP stopped in the middle of this');
  t.ok(await connections('wss'));
});

t.test('only port 443 is open, for the guest and for the host', patient(), async (t) => {
  const { allow, share, visit, connections } = await buildFilteredNetwork(t);
  allow('a', 443);
  allow('b', 443);
  const { echo } = await visit(await share());
  t.equal(await echo(BYTES), 'intact');
  t.ok(await connections('wss'));
  // A connection counts as TCP until its handshakes are over.
  t.ok(await until(async () => (await connections('tcp')) === 0, 30_000));
});

t.test('only Squid leads out, and only to port 443', patient(), async (t) => {
  const network = await buildFilteredNetwork(t);
  const { allow, share, visit, connections } = network;
  allow('a');
  allow('b', 25601);
  const [proxy, invite] = await Promise.all([startSquid(t, network), share()]);
  const byVariable = await visit(invite, { variables: [`HTTPS_PROXY=${proxy}`] });
  t.equal(await byVariable.echo(BYTES), 'intact', 'by HTTPS_PROXY');
  const byFlag = await visit(invite, { flags: ['--proxy', proxy] });
  t.equal(await byFlag.echo(BYTES), 'intact', 'by --proxy');
  t.ok((await connections('wss')) >= 2);
});

t.test('only a SOCKS5 server leads out', patient(), async (t) => {
  const network = await buildFilteredNetwork(t);
  const { allow, share, visit } = network;
  allow('a');
  const [proxy, invite] = await Promise.all([startSocks(t, network), share()]);
  const { echo } = await visit(invite, { flags: ['--proxy', proxy] });
  t.equal(await echo(BYTES), 'intact');
});

t.test('only port 443 is open, and the relay is behind Caddy', patient(), async (t) => {
  const { allow, share, visit, connections } = await buildFilteredNetwork(t, {
    isBehindCaddy: true,
  });
  allow('a', 443);
  const { echo } = await visit(await share());
  t.equal(await echo(BYTES), 'intact');
  t.ok(await connections('ws'));
});

// Tunnels through real NATs, over links with delay and loss. Needs root, iproute2, nftables and socat.
import t from 'tap';
import { execute, inProject, launch, startBinary, BINARY } from '../support/binary.js';
import { startJoin, startShare } from '../support/tunnel.js';
import { inParallel, sleep, until } from '../support/wait.js';
import { RELAY_IP, buildNetwork } from './network.js';

const ROUTE = `${RELAY_IP}:25601`;
const PEER = [process.execPath, inProject('test/nat/peer.js')];
const PATIENT = { timeout: 200_000 };

async function setUp(t, masquerade) {
  const { inside, shell } = await buildNetwork(t, masquerade);
  const settings = { bind_addr: ROUTE, metrics_bind_addr: '127.0.0.1:9601' };
  await startBinary(t, settings, { command: [...inside('relay'), BINARY] });
  launch(t, [...inside('b'), ...PEER, 'service']);
  const { invite } = await startShare(t, 7000, [ROUTE], [], [...inside('b'), BINARY]);
  const scrape = 'fetch("http://127.0.0.1:9601/metrics").then((r) => r.text()).then(console.log)';

  /** Joins from the other home, and opens one connection through the tunnel. */
  async function visit() {
    const guest = await startJoin(t, invite, [], [...inside('a'), BINARY]);
    const client = launch(t, [...inside('a'), ...PEER, 'client', `${guest.port}`]);
    async function echoes() {
      const before = client.stdout.length;
      client.child.stdin.write('\n');
      return (await until(() => client.stdout.slice(before), 70_000, 50)) === 'intact\n';
    }
    const isDirect = () => / direct /.test(guest.stderr.trim().split('\n').at(-1));
    const goesDirect = (limitMs) => until(isDirect, limitMs, 50).catch(() => false);
    return { guest, echoes, goesDirect, leave: () => Promise.all([client.stop(), guest.stop()]) };
  }

  async function visitMany(waitMs) {
    const results = [];
    await inParallel(4, 20, async () => {
      const { echoes, goesDirect, leave } = await visit();
      const [isDirect, isIntact] = [await goesDirect(waitMs), await echoes()];
      results.push({ isDirect, isIntact });
      await leave();
    });
    return results;
  }

  async function metric(name) {
    const { stdout } = await execute('ip', [
      ...inside('relay').slice(1),
      process.execPath,
      '-e',
      scrape,
    ]);
    return Number(new RegExp(`^nodera_rendezvous_${name} (.+)`, 'm').exec(stdout)[1]);
  }
  return { inside, shell, visit, visitMany, metric };
}

t.setTimeout(900_000);

t.test('behind NATs that preserve ports, tunnels end up direct', PATIENT, async (t) => {
  const { visitMany, metric } = await setUp(t, 'masquerade');
  const results = await visitMany(20_000);
  const direct = results.filter(({ isDirect }) => isDirect).length;
  t.ok(direct >= 19, `${direct} of 20 were direct`);
  t.ok(results.every(({ isIntact }) => isIntact));
  t.ok(
    (await metric('relayed_bytes_total.direction="to_host".')) < (21 - direct) * 100_000,
    'no direct payload was relayed',
  );
});

t.test(
  'behind NATs that randomise ports, every tunnel works through the relay',
  PATIENT,
  async (t) => {
    const { visitMany } = await setUp(t, 'masquerade fully-random');
    t.strictSame(await visitMany(2000), Array(20).fill({ isDirect: false, isIntact: true }));
  },
);

t.test("a connection survives its guest's change of address", PATIENT, async (t) => {
  const { visit, shell } = await setUp(t, 'masquerade');
  const { guest, echoes, goesDirect } = await visit();
  t.ok((await goesDirect(20_000)) && (await echoes()));
  const before = guest.stderr.length;
  shell('router-a', 'ip address flush dev wan; ip address add 198.51.100.21/24 dev wan');
  const changedMs = performance.now();
  t.ok(
    await echoes(),
    `the same connection goes on after ${Math.round(performance.now() - changedMs)} ms`,
  );
  t.ok(
    await until(() => / direct /.test(guest.stderr.slice(before)), 60_000),
    'and is direct again',
  );
});

t.test('a raw connect punches too', PATIENT, async (t) => {
  const { inside } = await setUp(t, 'masquerade');
  const firstLine = async (home, ...args) => {
    const peer = launch(t, [...inside(home), ...PEER, 'raw', ROUTE, ...args]);
    return (await until(() => peer.stdout, 30_000)).trim();
  };
  const host = await firstLine('b');
  // It has one try, which a lost packet can spoil.
  t.ok(await until(async () => (await firstLine('a', host)) === 'true', 30_000));
});

t.test('a peer whose link is cut has its reservation released', PATIENT, async (t) => {
  const { shell, metric } = await setUp(t, 'masquerade');
  await sleep(500);
  shell('router-b', 'ip link set lan down');
  const cutMs = performance.now();
  t.equal(await metric('reservations'), 1);
  // Its expiry is 300 s away, so only the keepalive can do this.
  await until(async () => (await metric('reservations')) === 0, 120_000, 1000);
  t.pass(`released ${Math.round((performance.now() - cutMs) / 1000)} s after the cut`);
});

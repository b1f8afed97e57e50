// Hole punching through real NATs. Needs root, iproute2 and nftables: npm run test:nat
import t from 'tap';
import { execute, inProject, launch, startBinary, BINARY } from '../support/binary.js';
import { sleep, until } from '../support/wait.js';
import { RELAY_IP, buildNetwork } from './network.js';

const ROUTE = `${RELAY_IP}:25601`;
const PEER = [process.execPath, inProject('test/nat/peer.js'), ROUTE];
const PAYLOAD_BYTES = 100_000;
const TO_HOST = 'relayed_bytes_total.direction="to_host".';

async function setUp(t, masquerade) {
  const { inside, shell } = buildNetwork(t, masquerade);
  const run = async (name, ...command) => {
    const { code, stdout, stderr } = await execute('ip', [...inside(name).slice(1), ...command]);
    if (code !== 0) throw new Error(stderr);
    return stdout;
  };
  const settings = { bind_addr: ROUTE, metrics_bind_addr: '127.0.0.1:9601' };
  await startBinary(t, settings, { command: [...inside('relay'), BINARY] });
  const host = launch(t, [...inside('b'), ...PEER, 'host']);
  t.match(await until(() => host.stdout), /^198\.51\.100\.12:/, 'the host is seen through its NAT');
  const scrape = 'fetch("http://127.0.0.1:9601/metrics").then((r) => r.text()).then(console.log)';
  return {
    shell,
    connect: async (tries) => JSON.parse(await run('a', ...PEER, 'guest', `${tries}`)),
    async metric(name) {
      const text = await run('relay', process.execPath, '-e', scrape);
      return Number(new RegExp(`^nodera_rendezvous_${name} (.+)`, 'm').exec(text)[1]);
    },
  };
}

t.setTimeout(500_000);
const PATIENT = { timeout: 150_000 };

t.test('port-preserving NATs get a direct connection', PATIENT, async (t) => {
  const { connect, metric } = await setUp(t, 'masquerade');
  const results = await connect(20);
  const direct = results.filter((result) => result.direct).length;
  t.ok(direct >= 19, `${direct} of 20 were direct`);
  t.ok(results.every(({ intact }) => intact));
  t.equal(await metric(TO_HOST), (20 - direct) * PAYLOAD_BYTES, 'no direct payload was relayed');
});

t.test('port-randomising NATs fall back to a circuit, and lose nothing', PATIENT, async (t) => {
  const { connect, metric } = await setUp(t, 'masquerade fully-random');
  t.strictSame(await connect(20), Array(20).fill({ direct: false, intact: true }));
  t.equal(await metric(TO_HOST), 20 * PAYLOAD_BYTES);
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

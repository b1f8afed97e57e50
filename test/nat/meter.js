// The budget's count against the counters of the relay's own interface. Needs root, iproute2 and nftables.
import t from 'tap';
import { BINARY, execute, inProject, scratch, startBinary } from '../support/binary.js';
import { adminJson } from '../support/admin.js';
import { selfSigned } from '../support/certificate.js';
import { sleep, until } from '../support/wait.js';
import { RELAY_IP, buildNetwork } from './network.js';

const BOUNDS = {
  download: [0.98, 1.12],
  game: [0.9, 1.6],
  discoveries: [0.9, 1.6],
  junk: [0.6, 4],
};
const { cert, key } = await selfSigned(scratch(t), `IP:${RELAY_IP}`);

async function measure(t, transport, budget_counts) {
  const { inside, shell } = await buildNetwork(t, 'masquerade', { isLossy: false });
  // Without offloads or IPv6's own chatter, the counters show the packets that a real link would carry.
  const quiet = 'echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6 || true';
  for (const name of ['router-a', 'router-b']) shell(name, quiet);
  shell(
    'relay',
    `${quiet}; ip link set net gso_max_segs 1; tc qdisc add dev to-a root tbf rate 100mbit burst 100kb latency 2s`,
  );
  shell(
    'a',
    'ip link set uplink gso_max_segs 1; tc qdisc add dev uplink root tbf rate 100mbit burst 100kb latency 2s',
  );
  const settings = {
    bind_addr: `${RELAY_IP}:0`,
    budget_counts,
    tls_cert_file: cert,
    tls_key_file: key,
  };
  const daemon = await startBinary(t, settings, { command: [...inside('relay'), BINARY] });
  async function counters() {
    const { budget } = await until(async () => {
      const status = await adminJson(daemon, 'status');
      return status.counts.connections === 0 && status;
    });
    await sleep(50);
    const [{ stats64 }] = JSON.parse(shell('relay', 'ip -json -stats link show to-a'));
    return [budget.usedBytes, stats64.tx.bytes + (budget_counts === 'both' ? stats64.rx.bytes : 0)];
  }
  let before = await counters();
  for (const [kind, [least, most]] of Object.entries(BOUNDS)) {
    const [program, ...args] = [
      ...inside('a'),
      process.execPath,
      inProject('test/nat/meter-traffic.js'),
      kind,
      transport,
      `${daemon.port}`,
    ];
    const { code, stderr } = await execute(program, args, { env: { NODE_EXTRA_CA_CERTS: cert } });
    if (code !== 0) throw new Error(stderr);
    const after = await counters();
    const ratio = (after[0] - before[0]) / (after[1] - before[1]);
    t.ok(ratio >= least && ratio <= most, `${kind}: ${ratio.toFixed(2)}`);
    before = after;
  }
}

t.setTimeout(600_000);
t.jobs = 2;
for (const transport of ['tcp', 'ws', 'wss']) {
  for (const counts of ['outgoing', 'both'])
    t.test(`${transport}, ${counts}`, { timeout: 200_000 }, (t) => measure(t, transport, counts));
}

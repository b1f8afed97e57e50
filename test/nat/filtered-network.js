// The lab's network with a relay that has a name and a certificate, and firewalls on the routers.
// The guest is in home a, and the host in home b.
import '../support/no-proxy.js';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { BINARY, execute, inProject, launch, scratch, startBinary } from '../support/binary.js';
import { startCaddy } from '../support/caddy.js';
import { selfSigned } from '../support/certificate.js';
import { startJoin, startShare } from '../support/tunnel.js';
import { until } from '../support/wait.js';
import { RELAY_IP, buildNetwork } from './network.js';

const NAME = 'relay.test';
const METRICS = '127.0.0.1:9601';

/** Adds `run(place)`, a command prefix under which only the relay's name resolves and its certificate is trusted. */
function withName(network, dir, cert) {
  writeFileSync(join(dir, 'hosts'), `127.0.0.1 localhost\n${RELAY_IP} ${NAME}\n`);
  writeFileSync(join(dir, 'resolv.conf'), 'nameserver 127.0.0.1\n');
  // `ip netns exec` gives each program its own mounts, so these are seen by no other.
  const mounts = ['hosts', 'resolv.conf'].map((file) => `mount --bind ${dir}/${file} /etc/${file}`);
  const script = `${mounts.join('; ')}; export NODE_EXTRA_CA_CERTS=${cert}; exec "$@"`;
  const run = (place) => [...network.inside(place), 'sh', '-ec', script, 'sh'];
  async function listening(place, port, program) {
    await until(
      () => {
        if (program.child.exitCode !== null) throw new Error(`it did not start: ${program.stderr}`);
        return network.shell(place, `ss -Hltn sport = :${port}`).length > 0;
      },
      60_000,
      200,
    );
  }
  return { ...network, run, listening };
}

async function startRelay(t, { run, listening }, { cert, key }, isBehindCaddy) {
  const own = isBehindCaddy
    ? { bind_addr: '0.0.0.0:25601', websocket_proxies: ['127.0.0.1'] }
    : { bind_addr: ['0.0.0.0:25601', '0.0.0.0:443'], tls_cert_file: cert, tls_key_file: key };
  const command = [...run('relay'), BINARY];
  const relay = await startBinary(t, { ...own, metrics_bind_addr: METRICS }, { command });
  if (!isBehindCaddy) return relay;
  const site = `https://${NAME} {
    bind ${RELAY_IP}
    tls ${cert} ${key}
    reverse_proxy 127.0.0.1:25601
  }`;
  await listening('relay', 443, startCaddy(t, scratch(t), site, run('relay')));
  return relay;
}

/** Starts the relay and an echoing service. Both firewalls are open until `allow` is called. */
export async function buildFilteredNetwork(t, { isBehindCaddy = false } = {}) {
  const dir = scratch(t);
  const pair = await selfSigned(dir, `DNS:${NAME}`);
  const network = withName(await buildNetwork(t, 'masquerade', { isLossy: false }), dir, pair.cert);
  const { run, shell, listening } = network;
  const node = (place, script) => [...run(place), process.execPath, inProject(script)];
  const service = launch(t, [...node('b', 'test/nat/peer.js'), 'service']);
  const relay = await startRelay(t, network, pair, isBehindCaddy);
  await listening('b', 7000, service);

  /**
   * From now on, the router silently drops all that `home` sends through it, and the answers, except on
   * TCP connections to `ports`. A port may be followed by an nftables condition.
   */
  function allow(home, ...ports) {
    const rules = ports.map((port) => `meta l4proto tcp ct original proto-dst ${port} accept;`);
    shell(
      `router-${home}`,
      `nft -f - <<END
        table ip firewall
        delete table ip firewall
        table ip firewall {
          chain forward { type filter hook forward priority -1; policy drop; ${rules.join(' ')} }
        }\nEND`,
    );
  }

  /** Resolves to the invite. */
  async function share() {
    return (await startShare(t, 7000, [`${NAME}:25601`], [], [...run('b'), BINARY])).invite;
  }

  /** Joins, and opens one connection through the tunnel. `variables` are written as NAME=value. */
  async function visit(invite, { flags = [], variables = [] } = {}) {
    const startedMs = performance.now();
    const guest = await startJoin(t, invite, flags, [...run('a'), 'env', ...variables, BINARY]);
    const joinMs = performance.now() - startedMs;
    const mover = launch(t, [...node('a', 'test/nat/mover.js'), `${guest.port}`]);
    mover.child.stdin.on('error', () => {});
    let shownLength = 0;
    /** Resolves to "intact", "damaged" or "closed". */
    async function echo(bytes) {
      mover.child.stdin.write(`${bytes}\n`);
      const outcome = await until(() => mover.stdout.slice(shownLength), 150_000, 50);
      shownLength += outcome.length;
      return outcome.trim();
    }
    return { guest, joinMs, echo, leave: () => Promise.all([mover.stop(), guest.stop()]) };
  }

  /** `name` is a pattern. */
  async function metric(name) {
    const scrape = `fetch("http://${METRICS}/metrics").then((r) => r.text()).then(console.log)`;
    const [command, ...args] = run('relay');
    const { stdout } = await execute(command, [...args, process.execPath, '-e', scrape]);
    return Number(new RegExp(`^nodera_rendezvous_${name} (.+)`, 'm').exec(stdout)?.[1] ?? 0);
  }
  const connections = (transport) => metric(`transport_connections.transport="${transport}".`);
  return { ...network, relay, allow, share, visit, metric, connections };
}

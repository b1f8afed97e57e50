// Three network namespaces. The first is the caller's, and the router limits both directions.
//
//   guest and relay 198.51.100.1 ── 198.51.100.2 router 203.0.113.1 ── 203.0.113.2 home
import { execFileSync } from 'node:child_process';
import { launch } from '../../test/support/binary.js';
import { enterOwnNetwork } from '../../test/support/namespace.js';
import { until } from '../../test/support/wait.js';

export const RELAY_IP = '198.51.100.1';
export const HOME_IP = '203.0.113.2';
const ROUTER_WAN_IP = '198.51.100.2';
const ROUTER_LAN_IP = '203.0.113.1';
const QUEUE_MS = 200;
const FRAME_BYTES = 1514;

/** The namespace has no name, so the kernel deletes it when its last process ends. */
async function addNamespace(t) {
  const holder = launch(t, [
    'unshare',
    '--net',
    'sh',
    '-c',
    'ip link set lo up && echo && exec cat',
  ]);
  await until(() => holder.stdout);
  const { pid } = holder.child;
  return { pid, inside: ['nsenter', `--net=/proc/${pid}/ns/net`] };
}

function shell(inside, lines) {
  const [command, ...args] = [...inside, 'sh', '-ec', lines.join('\n')];
  execFileSync(command, args);
}

/** Segmentation offload is off, since a veth would otherwise pass 64 KiB as one packet. */
const bringUp = (device, ip) => [
  `ip address add ${ip}/24 dev ${device}`,
  `ip link set ${device} up gso_max_segs 1`,
];

/** The route names CUBIC so that the figures do not depend on the machine's own default. */
const routeVia = (ip) => `ip route add default via ${ip} congctl cubic`;

function limit(device, mbps) {
  const burstBytes = Math.max(2 * FRAME_BYTES, 1000 * mbps);
  return `tc qdisc add dev ${device} root tbf rate ${mbps}mbit burst ${burstBytes} latency ${QUEUE_MS}ms`;
}

/** Resolves to the command prefix that runs a program in the home. */
export async function buildNetwork(t, mbps) {
  enterOwnNetwork('bench:links');
  const [router, home] = [await addNamespace(t), await addNamespace(t)];
  shell(router.inside, [
    `ip link add wan type veth peer uplink netns ${process.pid}`,
    `ip link add lan type veth peer uplink netns ${home.pid}`,
    ...bringUp('wan', ROUTER_WAN_IP),
    ...bringUp('lan', ROUTER_LAN_IP),
    limit('wan', mbps),
    limit('lan', mbps),
    'echo 1 > /proc/sys/net/ipv4/ip_forward',
  ]);
  shell([], [...bringUp('uplink', RELAY_IP), routeVia(ROUTER_WAN_IP)]);
  shell(home.inside, [...bringUp('uplink', HOME_IP), routeVia(ROUTER_LAN_IP)]);
  return home.inside;
}

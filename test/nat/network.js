// Five network namespaces: the relay's, which is also the "internet", and two homes behind routers.
//
//   a 10.0.1.2 ── 10.0.1.1 router-a 198.51.100.11 ──┬── 198.51.100.12 router-b 10.0.2.1 ── 10.0.2.2 b
//                                          relay 198.51.100.1
import { execFileSync } from 'node:child_process';
import { inProject, launch } from '../support/binary.js';
import { until } from '../support/wait.js';

export const RELAY_IP = '198.51.100.1';
/** On each home's link, in each direction. So the homes are 40 ms apart, one way. */
const DELAY_MS = 20;
const LOSS = 0.01;
let labs = 0;

/**
 * `masquerade` is the routers' nftables statement, which decides how they choose ports.
 * Without `isLossy`, the links have no delay or loss, and are fast enough for bulk transfers.
 */
export async function buildNetwork(t, masquerade, { isLossy = true } = {}) {
  const prefix = `nodera-${process.pid}-${labs++}`;
  const inside = (name) => ['ip', 'netns', 'exec', `${prefix}-${name}`];
  const shell = (name, script) =>
    execFileSync('ip', [...inside(name).slice(1), 'sh', '-ec', script]);
  for (const name of ['relay', 'a', 'b', 'router-a', 'router-b']) {
    execFileSync('ip', ['netns', 'add', `${prefix}-${name}`]);
    t.teardown(() => void execFileSync('ip', ['netns', 'delete', `${prefix}-${name}`]));
    shell(name, 'ip link set lo up');
  }
  shell('relay', `ip link add net up type bridge; ip address add ${RELAY_IP}/24 dev net`);
  for (const [home, n] of [
    ['a', 1],
    ['b', 2],
  ]) {
    if (isLossy) await addTaps(t, { inside, shell }, home, n);
    else shell('relay', `ip link add to-${home} type veth peer wan`);
    shell(
      'relay',
      `ip link set to-${home} up master net; ip link set wan netns ${prefix}-router-${home}`,
    );
    shell(
      `router-${home}`,
      `ip link add lan up type veth peer uplink netns ${prefix}-${home}
      ip address add 10.0.${n}.1/24 dev lan
      ip address add 198.51.100.1${n}/24 dev wan
      ip link set wan up
      echo 1 > /proc/sys/net/ipv4/ip_forward
      nft -f - <<END
        table ip router {
          chain input { type filter hook input priority 0; policy drop; }
          chain forward { type filter hook forward priority 0; policy drop; iif lan accept; ct state established accept; }
          chain postrouting { type nat hook postrouting priority 100; oif wan ${masquerade}; }
        }\nEND`,
    );
    shell(
      home,
      `ip address add 10.0.${n}.2/24 dev uplink; ip link set uplink up; ip route add default via 10.0.${n}.1`,
    );
  }
  if (isLossy) {
    const script = [inProject('test/nat/delay.js'), `${DELAY_MS}`, `${LOSS}`];
    const delay = launch(t, [...inside('relay'), process.execPath, ...script]);
    await until(() => delay.stdout);
  }
  return { inside, shell };
}

/** socat joins a tap device to a UDP port, and keeps it when the device moves to another namespace. */
async function addTaps(t, { inside, shell }, home, n) {
  for (const [i, tap] of [`to-${home}`, 'wan'].entries()) {
    const udp = `UDP-DATAGRAM:127.0.0.1:8999,bind=127.0.0.1:${8998 + 2 * n + i}`;
    launch(t, [...inside('relay'), 'socat', `TUN,tun-type=tap,iff-no-pi,tun-name=${tap}`, udp]);
    await until(() => `${shell('relay', 'ip link')}`.includes(`${tap}:`));
  }
}

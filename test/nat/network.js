// Five network namespaces: the relay's, which is also the "internet", and two homes behind routers.
//
//   a 10.0.1.2 ── 10.0.1.1 router-a 198.51.100.11 ──┬── 198.51.100.12 router-b 10.0.2.1 ── 10.0.2.2 b
//                                          relay 198.51.100.1
import { execFileSync } from 'node:child_process';

export const RELAY_IP = '198.51.100.1';
let labs = 0;

/** `masquerade` is the routers' nftables statement, which decides how they choose ports. */
export function buildNetwork(t, masquerade) {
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
    shell(
      'relay',
      `ip link add to-${home} up master net type veth peer wan netns ${prefix}-router-${home}`,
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
  return { inside, shell };
}

import { networkInterfaces } from 'node:os';
import { formatEndpoint } from '../../net/endpoint.js';
import { mayDial } from '../dial-policy.js';
import type { PathInfo } from '../stream/path.js';

const MAX_OFFERED = 8;
/** The usual names of container bridges and VPNs. */
const VIRTUAL =
  /^(docker|br-|veth|virbr|lxc|lxd|cni|podman|vmnet|vbox|bridge|tun|tap|utun|wg|zt|tailscale)/i;

/** The addresses to offer: that which leads to the relay, then the rest of its interface, and virtual ones last. */
export function ownAddresses(
  onlyAddress: string | undefined,
  port: number,
  { localIp, relayIp }: Pick<PathInfo, 'localIp' | 'relayIp'>,
  interfaces = networkInterfaces(),
): string[] {
  const ranked = Object.entries(interfaces).flatMap(([name, list = []]) => {
    const leadsToRelay = list.some(({ address }) => address === localIp);
    const rank = leadsToRelay ? 1 : 2 + Number(VIRTUAL.test(name));
    return list.map(({ address }) => ({ address, rank: address === localIp ? 0 : rank }));
  });
  const hosts = onlyAddress
    ? [onlyAddress]
    : ranked.sort((a, b) => a.rank - b.rank).map(({ address }) => address);
  return hosts
    .filter((host) => mayDial(host, { use: 'direct', relayIp }))
    .slice(0, MAX_OFFERED)
    .map((host) => formatEndpoint({ host, port }));
}

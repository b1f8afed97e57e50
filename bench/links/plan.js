/**
 * `hasRival` adds a download that bypasses the tunnel. `relayDelayMs` is the time from either end
 * to the relay, so a round trip takes four times as long. With `isUdp`, the timed messages are datagrams.
 */
export const LINKS = [
  { name: '2 Mbit/s, 1 download', mbps: 2, downloads: 1 },
  { name: '10 Mbit/s, 8 downloads', mbps: 10, downloads: 8 },
  { name: '10 Mbit/s, both ways', mbps: 10, downloads: 1, hasUpload: true },
  { name: '10 Mbit/s, beside plain TCP', mbps: 10, downloads: 1, hasRival: true },
  { name: '10 Mbit/s, 100 ms away', mbps: 10, downloads: 1, relayDelayMs: 25 },
  { name: '200 Mbit/s, 100 ms away', mbps: 200, downloads: 1, relayDelayMs: 25 },
  { name: '10 Mbit/s, datagrams', mbps: 10, downloads: 1, isUdp: true },
];

export const WAYS = {
  plain: { label: 'no tunnel' },
  ssh: { label: 'ssh -L' },
  direct: { label: 'direct tunnel', isOurs: true },
  relayed: { label: 'relayed tunnel', isOurs: true },
};

export function waysOver(link) {
  // The delay is added in front of the relay, where only a relayed tunnel meets it.
  if (link.relayDelayMs) return ['relayed'];
  // ssh forwards no UDP.
  return Object.keys(WAYS).filter((way) => !link.isUdp || way !== 'ssh');
}

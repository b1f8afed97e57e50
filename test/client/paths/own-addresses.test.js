import t from 'tap';
import { ownAddresses } from '#dist/client/paths/own-addresses.js';

const bridges = (prefix) =>
  Object.fromEntries(
    Array.from({ length: 10 }, (_, n) => [prefix + n, [{ address: `172.${17 + n}.0.1` }]]),
  );
const LAN = { eth0: [{ address: 'fd00::5' }, { address: '192.168.1.5' }] };
const offer = (localIp, interfaces) =>
  ownAddresses(undefined, 7, { localIp, relayIp: '192.0.2.1' }, interfaces);

t.test('the address that leads to the relay is first, whatever the others are named', async (t) => {
  const offered = offer('192.168.1.5', { ...bridges('net'), ...LAN });
  t.strictSame(offered.slice(0, 2), ['192.168.1.5:7', '[fd00::5]:7']);
  t.equal(offered.length, 8);
});

t.test('ten bridges do not push out the LAN address when a VPN leads to the relay', async (t) => {
  const offered = offer('10.8.0.2', { ...bridges('br-'), ...LAN, tun0: [{ address: '10.8.0.2' }] });
  t.strictSame(offered.slice(0, 3), ['10.8.0.2:7', '[fd00::5]:7', '192.168.1.5:7']);
});

const v2 = (hex) => Buffer.from(`0d0a0d0a000d0a515549540a${hex.replaceAll(' ', '')}`, 'hex');
const V6 = (last) => `20010db8${'00'.repeat(11)}${last}`;

/** PROXY headers, each under the address that it gives for the peer. */
export const PROXY_HEADERS = {
  '192.0.2.1:5': Buffer.from('PROXY TCP4 192.0.2.1 198.51.100.1 5 25601\r\n'),
  '[2001:db8::1]:6': Buffer.from('PROXY TCP6 2001:DB8:0::1 2001:db8::2 6 25601\r\n'),
  '192.0.2.3:7': Buffer.from('PROXY TCP6 ::ffff:192.0.2.3 ::ffff:198.51.100.1 7 25601\r\n'),
  '192.0.2.4:8': v2('21 11 0010 c0000204 c6336401 0008 6401 04000100'),
  '[2001:db8::5]:9': v2(`21 21 0024 ${V6('05')} ${V6('02')} 0009 6401`),
  '127.0.0.1': Buffer.from('PROXY UNKNOWN\r\n'),
  '127.0.0.1:': v2('20 00 0000'),
};

export const behindHeader = (net, header) => net.open(undefined, (socket) => socket.write(header));

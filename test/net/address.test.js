import t from 'tap';
import { addressOf, canonicalIp } from '#dist/net/address.js';
import { inRanges } from '#dist/net/ranges.js';

t.test('an address is an IPv4 address or an IPv6 /64', async (t) => {
  const of = (ip) => addressOf(canonicalIp(ip));
  t.equal(of('::ffff:192.0.2.1'), '192.0.2.1');
  t.equal(of('2001:db8::1'), of('2001:DB8:0:0:ffff::2'));
  t.not(of('2001:db8::1'), of('2001:db8:0:1::1'));
  t.equal(of('fe80::1%eth0'), 'fe80:0:0:0::/64');
});

t.test('a range matches its own family only', async (t) => {
  const ranges = ['10.1.2.3/8', '2001:DB8::/32', '::ffff:192.0.2.0/120', '198.51.100.7'];
  const inside = ['10.255.0.1', '2001:db8:1::1', '192.0.2.255', '198.51.100.7'];
  const outside = ['11.0.0.0', '2001:db9::', '192.0.3.0', '198.51.100.6', '::a00:1'];
  t.strictSame(
    [...inside, ...outside].filter((ip) => inRanges(ranges, ip)),
    inside,
  );
  t.strictSame(
    ['::/0', '0.0.0.0/0'].map((all) => inRanges([all], '1.2.3.4')),
    [false, true],
  );
});

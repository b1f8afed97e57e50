import t from 'tap';
import { encodeMessage } from '#dist/wire/messages.js';
import { startOnFakeClock } from '../support/in-process.js';
import { PROXY_HEADERS, behindHeader } from '../support/proxy.js';
import { newSigner, signedPeer } from '../support/records.js';
import { sleep, until } from '../support/wait.js';

const BALANCED = { proxy_protocol_from: ['127.0.0.1'] };
const V1 = PROXY_HEADERS['192.0.2.1:5'];

t.test('the peer is the one in the header, however that arrives', async (t) => {
  const { net, ns, clock } = await startOnFakeClock(t, BALANCED);
  const register = () =>
    encodeMessage('register', signedPeer(newSigner(), ns, { issuedAtMs: clock.wallMs() }));
  for (const [route, header] of Object.entries(PROXY_HEADERS)) {
    const whole = await net.openBare();
    t.ok((await whole.write(header, register()).next()).route.startsWith(route), route);
    const slow = await net.open(undefined, async (socket) => {
      for (const byte of header) {
        socket.write(Buffer.of(byte));
        await sleep(0);
      }
    });
    t.ok((await slow.write(register()).next()).route.startsWith(route));
  }
});

t.test('limits, the deny list and the route go by the header', async (t) => {
  const limits = { max_connections_per_ip: 1, denied_addresses: ['2001:db8::/32'] };
  const { net, ns, id } = await startOnFakeClock(t, { ...BALANCED, ...limits });
  const reserve = async (route) =>
    (await behindHeader(net, PROXY_HEADERS[route]))
      .send('reserve', { namespace: ns, peer: id })
      .next();
  t.equal((await reserve('192.0.2.1:5')).route, '198.51.100.1:25601');
  t.equal((await reserve('192.0.2.4:8')).accepted, true);
  t.strictSame(
    [await reserve('192.0.2.1:5'), await reserve('[2001:db8::1]:6')],
    [undefined, undefined],
  );
});

t.test('a balancer must send a sound header, and nobody else may', async (t) => {
  const { net, ns, activity, clock, server } = await startOnFakeClock(t, BALANCED);
  const query = encodeMessage('discover', { namespace: ns, cursor: 0, limit: 0 });
  const v2 = PROXY_HEADERS['192.0.2.4:8'];
  const cases = [
    [undefined, query],
    [undefined, 'PROXY TCP0 11.100.0 11.100.1 5 601\r\n'],
    [undefined, V1.toString().replace('TCP4', 'TCP6')],
    [undefined, V1.toString().replace(' 5 ', ' 65536 ')],
    [undefined, `PROXY ${'x'.repeat(200)}`],
    [undefined, Buffer.from(v2).fill(0x31, 12, 13)],
    [undefined, Buffer.from(v2).fill(0xff, 14, 15)],
    ['127.0.0.2', V1],
    ['127.0.0.2', v2],
  ];
  for (const [from, bytes] of cases)
    t.equal((await (await net.openBare(from)).write(bytes, query).rest()).length, 0);
  t.equal(activity.refusals.malformed, cases.length);

  await until(() => server.connections === 0);
  const silent = await net.openBare();
  await until(() => server.connections === 1);
  clock.advance(10_000);
  t.equal((await silent.rest()).length, 0);
});

t.test('the hosts of one IPv6 /64 share each quota', async (t) => {
  const quotas = { per_ip_request_quota: 1, per_ip_query_quota: 1 };
  const { net, ns, id } = await startOnFakeClock(t, { ...BALANCED, ...quotas });
  async function ask(ip, type, body) {
    const wire = await behindHeader(net, `PROXY TCP6 ${ip} ::1 1 1\r\n`);
    return wire.send(type, { namespace: ns, ...body }).next();
  }
  t.match(await ask('2001:db8::1', 'reserve', { peer: id }), { accepted: true });
  t.match(await ask('2001:db8::2', 'reserve', { peer: id }), { reason: 'quota' });
  t.match(await ask('2001:db8::1', 'discover', { cursor: 0, limit: 0 }), { type: 'peers' });
  t.equal(await ask('2001:db8::2', 'discover', { cursor: 0, limit: 0 }), undefined);
});

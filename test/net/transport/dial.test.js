import { getEventListeners } from 'node:events';
import t from 'tap';
import { dial, reachableAddress } from '#dist/net/transport/dial.js';
import { parseEndpoint } from '#dist/net/endpoint.js';
import { addressesOf, setResolver } from '#dist/net/lookup.js';
import { until } from '../../support/wait.js';
import { fakeService, freePort } from '../../support/wire.js';

const OPTIONS = { timeoutMs: 10_000 };
const never = () => new Promise(() => {});

t.test('failed dials leave no listener on their signal, which ends an open socket', async (t) => {
  const stopping = new AbortController();
  const options = { ...OPTIONS, signal: stopping.signal };
  const closed = { host: '127.0.0.1', port: await freePort() };
  for (let i = 0; i < 3; i++) await t.rejects(dial(closed, options), { code: 'ECONNREFUSED' });
  await t.resolves(until(() => getEventListeners(stopping.signal, 'abort').length === 0));
  const socket = await dial(parseEndpoint(await fakeService(t, () => {})), options);
  stopping.abort();
  t.ok(socket.destroyed);
  await t.rejects(dial(closed, options), { name: 'AbortError' });
});

t.test("a name's addresses are tried until one answers", async (t) => {
  const { port } = parseEndpoint(await fakeService(t, () => {}));
  setResolver(async () => ['127.0.0.2', '127.0.0.3', '127.0.0.1']);
  t.equal(await reachableAddress({ host: 'several.test', port }, 10_000), '127.0.0.1');
});

t.test('when none answers, the error names each, and has a code', async (t) => {
  setResolver(async () => ['127.0.0.2', '127.0.0.3']);
  await t.rejects(dial({ host: 'closed.test', port: await freePort() }, OPTIONS), {
    code: 'ECONNREFUSED',
    message: /127\.0\.0\.2.+127\.0\.0\.3/,
  });
  const fromIPv6 = { ...OPTIONS, localAddress: '::1' };
  await t.rejects(dial({ host: 'closed.test', port: 1 }, fromIPv6), /no IPv6 address/);
});

t.test('a lookup that hangs is asked once, and counts against the timeout', async (t) => {
  let asked = 0;
  setResolver(() => never(asked++));
  for (let i = 0; i < 3; i++) {
    await t.rejects(dial({ host: 'hung.test', port: 1 }, { timeoutMs: 20 }), {
      code: 'ETIMEDOUT',
      message: 'no address for hung.test within 20 ms',
    });
  }
  t.equal(asked, 1);
});

t.test('the last answer stands in for a slow lookup, but not for a quick one', async (t) => {
  const keepAlive = setInterval(() => {}, 1000);
  t.teardown(() => clearInterval(keepAlive));
  const answers = [];
  for (const resolver of [async () => ['127.0.0.2'], async () => ['127.0.0.3'], never]) {
    setResolver(resolver);
    answers.push(...(await addressesOf('moving.test')));
  }
  t.strictSame(answers, ['127.0.0.2', '127.0.0.3', '127.0.0.3']);
});

t.test('a host that can never resolve is no endpoint', async (t) => {
  const isEndpoint = (host) => parseEndpoint(`${host}:1`) !== undefined;
  const bad = [
    '203.0.113.999',
    '203.0.113',
    '203.0.113.1.',
    '7',
    'a..b',
    '.a',
    'a'.repeat(64),
    '[a]',
  ];
  t.strictSame(bad.filter(isEndpoint), []);
  t.ok(['203.0.113.9', 'a.b.', '1.example', 'my_relay', '[::1]'].every(isEndpoint));
});

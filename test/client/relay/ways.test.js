import { PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import t from 'tap';
import { Ways, describeWay, waysTo } from '#dist/client/relay/ways.js';
import { FakeClock } from '../../support/fake-clock.js';

const [TCP, WSS] = ['relay.example:25601', 'wss://relay.example'];
const PROXY = 'http://ana:hunter2@proxy.example:3128';
const through = (route) => `${route} through http://proxy.example:3128`;
const never = () => new Promise(() => {});

/** `network` gives each way as `open`, `mute` or an error's message. Any other is dropped silently. */
function setUp(network, options) {
  const clock = new FakeClock();
  const ways = new Ways(clock, options);
  const [checked, changes] = [[], []];
  ways.onChange = (relay) => changes.push(relay);
  const dialler = {
    async dial(way) {
      const name = describeWay(way);
      if (!network[name]) await never();
      if (!['open', 'mute'].includes(network[name]))
        throw Object.assign(new Error(network[name]), { code: network[name] });
      return { name, stream: new PassThrough(), socket: { bytesRead: 0 } };
    },
    check: async ({ name }) => (checked.push(name) && network[name] === 'mute' ? never() : true),
  };
  async function open() {
    let conn;
    const opening = ways.open(TCP, true, dialler).then(
      (opened) => (conn = opened),
      (error) => (conn = { error }),
    );
    let ms = 0;
    for (await nextTurn(); !conn && ms < 5000; await nextTurn(), ms += 100) clock.advance(100);
    await opening;
    return { ...conn, ms };
  }
  return { clock, ways, open, checked, changes };
}

t.test('only a name on the usual port has a second way', async (t) => {
  const listed = (relay, options = {}, isOwn = true) =>
    waysTo(relay, options, isOwn).map(describeWay);
  const fallbackProxy = () => PROXY;
  t.strictSame(listed('relay.example'), [TCP, WSS]);
  for (const relay of ['localhost:25601', '192.0.2.1:25601', 'relay.example:1', WSS])
    t.strictSame(listed(relay), [relay]);
  t.strictSame(listed(TCP, { proxy: PROXY }), [through(TCP), through(WSS)]);
  t.strictSame(listed(TCP, { fallbackProxy }), [TCP, WSS, through(TCP), through(WSS)]);
  t.strictSame(listed('127.0.0.2:1', { fallbackProxy }), ['127.0.0.2:1']);
  t.strictSame(
    listed(TCP, { fallbackProxy }, false),
    [TCP, WSS],
    'a stranger cannot steer the proxy',
  );
  t.throws(() => listed(TCP, { proxy: PROXY }, false), /another party/);
});

t.test('wss is tried after 1.5 s, or once TCP has failed', async (t) => {
  t.match(await setUp({ [TCP]: 'open', [WSS]: 'open' }).open(), { name: TCP, ms: 0 });
  t.match(await setUp({ [WSS]: 'open' }).open(), { name: WSS, ms: 1500 });
  t.match(await setUp({ [TCP]: 'mute', [WSS]: 'open' }).open(), { name: WSS, ms: 1500 });
  t.match(await setUp({ [TCP]: 'refused', [WSS]: 'open' }).open(), { name: WSS, ms: 0 });
  const proxied = setUp({ [through(WSS)]: 'open' }, { fallbackProxy: () => PROXY });
  t.match(await proxied.open(), { name: through(WSS), ms: 2300 });
  t.ok(proxied.ways.isProxied(TCP));
});

t.test('the way that answered goes first, unchecked, for ten minutes', async (t) => {
  const network = { [WSS]: 'open' };
  const { clock, open, checked, changes } = setUp(network);
  await open();
  network[TCP] = 'open';
  clock.advance(599_000);
  t.match(await open(), { name: WSS, ms: 0 });
  t.strictSame([checked, changes], [[WSS], []]);
  clock.advance(1000);
  t.match(await open(), { name: TCP, ms: 0 });
  t.strictSame(changes, [TCP]);
});

t.test('a way that has stopped answering is checked again', async (t) => {
  const network = { [TCP]: 'open', [WSS]: 'open' };
  const { open } = setUp(network);
  await open();
  network[TCP] = 'mute';
  (await open()).stream.destroy();
  await nextTurn();
  t.match(await open(), { name: WSS });
});

t.test('when no way works, the error has each cause and no password', async (t) => {
  const network = { [through(TCP)]: 'E403', [through(WSS)]: 'expired' };
  const { error } = await setUp(network, { proxy: PROXY }).open();
  t.equal(error.message, `no way works: ${through(TCP)}: E403; ${through(WSS)}: expired`);
  t.equal(error.code, 'E403');
});

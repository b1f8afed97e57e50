// From where a host dials its services, and what it tells its guests about them.
import * as fs from 'node:fs';
import * as os from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import t from 'tap';
import { parseServices } from '#dist/tunnel/services.js';
import { FakeClock } from '../support/fake-clock.js';

const GUEST = '127.1.2.3';
const failing = (code) => () => {
  throw Object.assign(new Error(code), { code });
};

/** Each dial of 127.0.0.1 fails with `code`, if there is one. No name ever resolves. */
async function setUp(t, texts, code) {
  const { ServiceDialler } = await t.mockImport('../../dist/tunnel/service-dialler.js', {
    '../../dist/net/lookup.js': { addressesOf: () => new Promise(() => {}) },
    '../../dist/net/transport/dial.js': {
      dial: async ({ host }, { localAddress }) =>
        code && host === '127.0.0.1' ? failing(code)() : [host, localAddress],
    },
  });
  return new ServiceDialler(parseServices(texts), { notice() {} });
}

t.test('a guest comes from ::1 only if nothing listens on 127.0.0.1', async (t) => {
  t.equal((await (await setUp(t, ['80'], 'ECONNREFUSED')).dial(80, GUEST))[0], '::1');
  for (const code of ['EADDRINUSE', 'ETIMEDOUT'])
    await t.rejects((await setUp(t, ['80'], code)).dial(80, GUEST), { code });
});

t.test("a service that is given as 0.0.0.0 sees the guest's address too", async (t) => {
  t.strictSame(await (await setUp(t, ['0.0.0.0:80'])).dial(80, GUEST), ['127.0.0.1', GUEST]);
});

t.test('a name that is slow to resolve does not hide where the other services are', async (t) => {
  const clock = new FakeClock();
  const addresses = (await setUp(t, ['slow.example:80', '81'])).addresses(clock);
  await nextTurn();
  clock.advance(2000);
  t.strictSame([...(await addresses).values()], [[], ['127.0.0.1', '::1']]);
});

t.test('an offer is made in a sandbox that hides /proc and the interfaces', async (t) => {
  const { encodeOffer } = await t.mockImport('../../dist/tunnel/offer.js', {
    'node:fs': { ...fs, readFileSync: failing('ENOENT'), readlinkSync: failing('ENOENT') },
    'node:os': { ...os, networkInterfaces: failing('ERR_SYSTEM_ERROR') },
  });
  t.doesNotThrow(() => encodeOffer(Buffer.alloc(16), new Map([[80, ['::1', '192.0.2.1']]])));
});

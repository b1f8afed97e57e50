import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import t from 'tap';
import { ReleaseFeed } from '#dist/services/update/release-feed.js';
import { scratch } from '../../support/binary.js';
import { selfSigned } from '../../support/certificate.js';
import { FakeClock } from '../../support/fake-clock.js';
import { needs } from '../../support/needs.js';
import { sleep } from '../../support/wait.js';

// A running process cannot be given the test's certificate to trust.
process.env.NODE_TLS_REJECT_UNAUTHORIZED = '0';

t.test('a download that trickles is given up after 120 s', needs('openssl'), async (t) => {
  const { cert, key } = await selfSigned(scratch(t));
  const server = createServer({ cert: readFileSync(cert), key: readFileSync(key) });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const clock = new FakeClock();
  const feed = new ReleaseFeed(clock, `https://127.0.0.1:${server.address().port}`, '', 'asset');
  let failure;
  const download = feed.release('').catch((error) => (failure = error));
  const [, response] = await once(server, 'request');

  response.write('a little');
  clock.advance(119_999);
  response.write('a little more');
  await sleep(100);
  t.equal(failure, undefined);
  clock.advance(1);
  await download;
  t.equal(failure.message, 'cannot fetch asset: it takes over 120 s');
});

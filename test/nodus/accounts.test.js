import t from 'tap';
import { until } from '../support/wait.js';
import { keyFor } from './support/data.js';
import { Device, PASSWORD, Signer, newAccount } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';

const DAY_MS = 86_400_000;

t.test('by default only the first account can register, even in a race', async (t) => {
  const site = await startNodus(t);
  const statuses = await Promise.all(
    [1, 2, 3].map(async () => (await new Device(site).register()).status),
  );
  t.strictSame(statuses.sort(), [201, 403, 403]);
  t.has(await new Device(await startNodus(t, { registration: 'closed' })).register(), {
    status: 403,
  });
});

t.test('a registration is checked, and a refused one leaves nothing', async (t) => {
  const site = await startNodus(t, { registration: 'open', cookie_secure: false });
  const [first, second] = [new Device(site), new Device(site)];
  const shortKey = Buffer.alloc(31).toString('base64');
  for (const fault of [
    { email: 'nobody' },
    { password: 'seven b' },
    { device_id: 'relay:me' },
    { device_public_key: 'any text' },
    { device_encryption_public_key: shortKey },
    { recovery_public_key: shortKey },
    { padding: 'x'.repeat(16_384) },
  ])
    t.match(
      await first.register(fault),
      { status: 400, body: { error: String } },
      Object.keys(fault)[0],
    );
  t.equal(await first.status('POST /auth/register', Buffer.from('{"email":')), 400);

  const { body, headers } = await first.register(
    { password: 'ééé8b' },
    { 'x-nodus-client': 'mobile' },
  );
  t.match(
    headers['set-cookie'][0],
    /^nodus_session=\w{64}; Path=\/; Max-Age=2592000; HttpOnly; SameSite=Lax$/,
  );
  const authorization = `Bearer ${body.access_token}`;
  t.match(await site.call('GET /auth/session', undefined, { headers: { authorization } }), {
    body: { device_id: first.id },
  });
  t.has(await second.register({ email: first.email.toUpperCase() }), { status: 409 });
  t.has(await second.register({ device_id: first.id }), { status: 409 });
  t.has(await second.register(), { status: 201 });
});

t.test('ten wrong guesses stop one address for five minutes, and nobody else', async (t) => {
  const { site, device } = await newAccount(await startOnFakeClock(t));
  const guesser = new Device(site);
  const guesses = await Promise.all(
    Array.from({ length: 12 }, (_, i) =>
      guesser.logIn(i % 2 ? device.email : 'no@example.org', { password: 'guess' }),
    ),
  );
  const refused = guesses.filter(({ status }) => status === 401);
  t.equal(refused.length, 10);
  t.equal(
    new Set(refused.map(({ body }) => body.error)).size,
    1,
    'a wrong email looks like a wrong password',
  );
  t.has(await guesser.logIn(device.email), { status: 429, body: { error: 'rate_limit_exceeded' } });
  t.has(await new Device(site).logIn(device.email), { status: 200 });

  t.equal(await guesser.status('POST /auth/login', {}), 429);

  // Behind the web app's server, or a proxy that is not trusted, the owner has the guesser's address.
  const [proxied, newcomer] = [{ 'x-forwarded-for': '192.0.2.1' }, new Device(site)];
  device.from = newcomer.from = guesser.from;
  t.has(await newcomer.logIn(device.email, {}, proxied), { status: 429 });
  t.has(await device.logIn(device.email, {}, proxied), { status: 200 });
  await site.logged('set trust_proxy');
  site.clock.skip(5 * 60_000);
  t.has(await guesser.logIn(device.email), { status: 200 });
});

t.test("one address's queue of passwords does not hold up another's", async (t) => {
  const { site, device } = await newAccount(await startNodus(t));
  const [flooder, order] = [new Device(site), []];
  const logIn = async (who) =>
    order.push([who, await who.logIn(device.email, { password: 'guess' })][0]);
  const flood = Array.from({ length: 8 }, () => logIn(flooder));
  await Promise.race(flood);
  await Promise.all([logIn(device), ...flood]);
  t.ok(order.indexOf(device) < 5, `it was answered in place ${order.indexOf(device) + 1}`);
});

t.test('the eleventh login revokes the oldest, and each ends after 30 days', async (t) => {
  const { site, device } = await newAccount(await startOnFakeClock(t));
  const phone = new Device(site);
  for (let i = 0; i < 9; i++) await phone.logIn(device.email);
  t.equal(await device.status('GET /auth/session'), 200);
  await phone.logIn(device.email);
  t.equal(await device.status('GET /auth/session'), 401);
  t.equal(await device.socket.closed, 4001);

  await phone.connect();
  site.clock.stepWall(30 * DAY_MS - 60_000);
  site.clock.advance(30_000);
  t.equal(await phone.status('GET /auth/session'), 200);
  await phone.socket.errors();
  site.clock.advance(30_000);
  t.equal(await phone.status('GET /auth/session'), 401);
  t.equal(await phone.socket.closed, 4001);
});

t.test(
  'logging out everywhere, or changing the password, leaves only the device that asked logged in',
  async (t) => {
    const { site, device } = await newAccount(await startNodus(t));
    const change = (current_password, new_password) =>
      device.status('POST /auth/password', { current_password, new_password });
    t.equal(await change('wrong', 'a new password'), 401);
    t.equal(await change(PASSWORD, PASSWORD), 400);
    t.equal(await change(PASSWORD, 'short'), 400);

    for (const revoke of [
      () => device.status('POST /auth/logout-all'),
      () => change(PASSWORD, 'a new password'),
    ]) {
      const [other, oldAuth] = [await device.another(), device.auth];
      t.equal(await revoke(), 200);
      t.equal(await other.socket.closed, 4001);
      t.equal(await other.status('GET /files'), 401);
      t.equal(await device.status('GET /files', undefined, oldAuth), 401);
      t.equal(await device.socket.closed, 1012);
      await device.connect();
    }
    t.has(await new Device(site).logIn(device.email), { status: 401 });
    t.has(await new Device(site).logIn(device.email, { password: 'a new password' }), {
      status: 200,
    });

    t.match(await device.call('POST /auth/logout'), {
      body: { status: 'logged out' },
      headers: { 'set-cookie': [/=; .*Max-Age=0/] },
    });
    t.equal(await device.socket.closed, 4001);
    t.equal(await device.status('POST /auth/logout'), 200);
  },
);

t.test('a login that is revoked while its request arrives changes nothing', async (t) => {
  const { site, device } = await newAccount(await startOnFakeClock(t));
  const thief = await device.another();
  const request = site.open('POST /devices/register', { headers: thief.auth });
  request.write(' ');
  await until(() => request.socket?.bytesWritten > 0);
  await device.ask(`DELETE /devices/${thief.id}`);
  request.end(JSON.stringify({ device_id: thief.id, public_key: thief.fields.device_public_key }));
  t.equal((await request.answered).statusCode, 401);
  t.match(await device.ask('GET /devices'), [{ status: 'ACTIVE' }, { status: 'REVOKED' }]);
});

t.test('a recovery key lets a new device in, once for each challenge', async (t) => {
  const { site, device } = await newAccount(await startOnFakeClock(t));
  const [old, recovery, newcomer, { email }] = [
    new Signer(),
    new Signer(),
    new Device(site),
    device,
  ];
  const [oldKey, key] = [old, recovery].map((signer) => signer.key.toString('base64'));
  const slowly = (route, body) => {
    site.clock.skip(1000);
    return newcomer.call(route, body);
  };
  const challenge = () => slowly('POST /auth/recovery/challenge', { email });
  const recover = (nonce, signer) =>
    slowly('POST /auth/recovery', {
      email,
      nonce,
      signature: signer.sign(nonce),
      ...newcomer.fields,
    });
  const setKey = (recovery_public_key, current_password = PASSWORD) =>
    device.status('PUT /account/recovery', { recovery_public_key, current_password });
  t.has(await challenge(), { status: 401, body: { error: 'recovery_unavailable' } });
  t.strictSame(
    [await setKey('short'), await setKey(oldKey, 'wrong'), await setKey(oldKey)],
    [400, 401, 200],
  );

  const file_id = await device.addFile();
  await device.commit(
    ...[keyFor(oldKey, 'recovery'), keyFor(device.id)].map((each) => [
      'KEY_ENVELOPE_ADDED',
      { file_id, ...each },
    ]),
  );
  await setKey(oldKey);
  t.equal((await device.ask(`GET /envelopes?file_id=${file_id}`)).length, 2);
  await setKey(key);
  t.strictSame(await device.ask(`GET /envelopes?file_id=${file_id}`), [
    { file_id, ...keyFor(device.id) },
  ]);

  const stale = (await challenge()).body.nonce;
  site.clock.skip(5 * 60_000);
  t.has(await recover(stale, recovery), { body: { error: 'invalid_or_expired_challenge' } });
  const { nonce, recovery_public_key } = (await challenge()).body;
  t.equal(recovery_public_key, key);
  t.has(await recover(nonce, old), { status: 401, body: { error: 'invalid_signature' } });
  t.has(await recover(nonce, recovery), {
    status: 200,
    body: { device_id: newcomer.id, recovery_public_key },
  });
  t.equal(await device.socket.closed, 4001);
  t.has(await recover(nonce, recovery), { body: { error: 'invalid_or_expired_challenge' } });
});

import t from 'tap';
import { keyFor } from './support/data.js';
import { Device, StorageNode, newAccount } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';

t.test('a device is registered, named and revoked', async (t) => {
  const { site, device } = await newAccount(await startNodus(t));
  const phone = new Device(site);
  const public_key = phone.fields.device_public_key;
  const device_info = { platform: '🐧'.repeat(40), browser: null, unknown: 1 };
  const optional = { encryption_public_key: public_key, device_info };
  t.equal(
    await device.status('POST /devices/register', { device_id: phone.id, public_key, ...optional }),
    201,
  );
  await phone.logIn(device.email);
  await phone.connect();
  const listed = async () => (await device.ask('GET /devices'))[1];
  t.match(await listed(), {
    status: 'ACTIVE',
    encryption_public_key: public_key,
    last_seen_at: /Z$/,
  });
  t.strictSame((await listed()).device_info, { platform: '🐧'.repeat(32) });

  const rename = (name) => device.call(`PATCH /devices/${phone.id}`, { name });
  t.strictSame((await rename(' Phone ')).body, { device_id: phone.id, display_name: 'Phone' });
  t.has(await rename('x'.repeat(65)), { status: 400 });
  t.equal((await listed()).display_name, 'Phone');
  t.strictSame((await rename(' ')).body, { device_id: phone.id, display_name: null });
  t.notOk('display_name' in (await listed()));

  const file_id = await device.addFile();
  await device.commit(
    ['FOLDER_CREATED', { folder_id: 'folder' }],
    ['FOLDER_KEY_ENVELOPE_ADDED', { folder_id: 'folder', ...keyFor(phone.id) }],
    ...[phone, device].map(({ id }) => ['KEY_ENVELOPE_ADDED', { file_id, ...keyFor(id) }]),
  );
  t.strictSame(await device.ask(`DELETE /devices/${phone.id}`), {
    status: 'REVOKED',
    device_id: phone.id,
  });
  t.equal(await phone.socket.closed, 4001);
  t.equal(await phone.status('GET /files'), 401);
  t.match(await listed(), { status: 'REVOKED', revoked_at: /Z$/ });
  t.match(await device.ask('GET /envelopes/summary'), {
    length: 1,
    0: { recipient_id: device.id },
  });
  t.equal(await device.status(`POST /devices/${phone.id}/ping`), 404);
  t.equal(await device.status('DELETE /devices/nobody'), 404);

  await phone.logIn(device.email);
  t.equal((await listed()).status, 'ACTIVE');
  t.notOk('revoked_at' in (await listed()));
});

t.test('an id names one peer', async (t) => {
  const { site, device, node } = await newAccount(await startNodus(t));
  const second = new StorageNode(site);
  const register = (more) =>
    device.call('POST /nodes/register', { node_id: second.id, public_key: second.id, ...more });
  t.has(await register({ node_id: device.id }), { status: 409 });
  t.has(await register({ node_id: 'relay:x' }), { status: 400 });
  t.has(await register({ node_id: node.id }), {
    status: 409,
    body: { error: 'node_key_mismatch' },
  });
  t.equal(
    await device.status('POST /devices/register', {
      device_id: node.id,
      public_key: device.fields.device_public_key,
    }),
    409,
  );
  t.equal(await device.status(`PATCH /devices/${node.id}`, { name: 'x' }), 404);

  const { body } = await register({
    public_key: second.id.toUpperCase(),
    capabilities: ['storage'],
  });
  t.has(body, { public_key: second.id, is_primary: false, status: 'ACTIVE' });
  t.strictSame(body.capabilities, ['storage']);
  t.strictSame(await device.ask(`PATCH /nodes/${second.id}`, { name: 'NAS' }), {
    node_id: second.id,
    display_name: 'NAS',
  });
  t.strictSame((await second.prove()).nodes, [{ node_id: node.id, public_key: node.id }]);

  const verify = (id) => site.call(`GET /nodes/verify?node_id=${id}`);
  t.strictSame((await verify(second.id)).body, { valid: true, node_id: second.id });
  t.strictSame((await verify(device.id)).body, { valid: false, node_id: device.id });
  t.has(await verify(''), { status: 400 });
});

t.test('a code works once, and for 15 minutes', async (t) => {
  const { site, device } = await newAccount(await startOnFakeClock(t));
  const [raced, late] = [
    await device.ask('POST /pairing/codes'),
    await device.ask('POST /pairing/codes'),
  ];
  site.clock.skip(15 * 60_000 - 1);
  const results = await Promise.all(
    [1, 2, 3].map(() => new StorageNode(site).redeem(` ${raced.code}\r\n`)),
  );
  t.strictSame(results.map(({ status }) => status).sort(), [200, 409, 409]);
  site.clock.skip(1);
  t.has(await new StorageNode(site).redeem(late.code), {
    status: 410,
    body: { error: 'code_expired' },
  });
});

t.test('a pairing token reaches the node, and verifies once', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  const pair = { node_id: node.id, device_id: device.id };
  const verify = async ({ token }) =>
    (await site.call('POST /pairing/sessions/verify', { token })).body;
  const issued = await device.ask('POST /pairing/sessions', pair);
  const { token, expires_at } = issued;
  const about = {
    account_id: device.accountId,
    node_id: node.id,
    device_public_key: device.fields.device_public_key,
    expires_at,
  };
  t.strictSame(await node.socket.next('pairing_token_push'), { ...about, token });
  t.strictSame(await verify(issued), { valid: true, ...about });
  t.strictSame(await verify(issued), { valid: false });

  const expiring = await device.ask('POST /pairing/sessions', pair);
  site.clock.skip(15 * 60_000);
  t.strictSame(await verify(expiring), { valid: false });
  const ofRevoked = await device.ask('POST /pairing/sessions', pair);
  t.equal(await device.status('POST /pairing/sessions', { ...pair, node_id: device.id }), 404);
  await device.ask(`DELETE /devices/${device.id}`);
  t.strictSame(await verify(ofRevoked), { valid: false });
});

t.test('open routes are limited by address, before any other check', async (t) => {
  const site = await startOnFakeClock(t, { trust_proxy: true });
  async function allowed(routes, forwardedFor) {
    const headers = { 'x-forwarded-for': forwardedFor };
    let count = 0;
    while (
      count < 50 &&
      (await site.call(routes[count % routes.length], Buffer.from('bad'), { headers })).status ===
        400
    )
      count++;
    return count;
  }
  for (const [routes, burst, perSecond] of [
    [['POST /pairing/codes/redeem'], 10, 2],
    [['POST /pairing/sessions/verify'], 10, 2],
    [['GET /nodes/verify'], 20, 5],
    [['POST /auth/recovery', 'POST /auth/recovery/challenge'], 5, 1],
  ]) {
    t.equal(await allowed(routes, '192.0.2.1'), burst, routes[0]);
    t.equal(await allowed(routes, '198.51.100.9, 192.0.2.1:4711'), 0, 'the last entry counts');
    t.equal(await allowed(routes, '192.0.2.1, 192.0.2.2'), burst);
    site.clock.skip(1000);
    t.equal(await allowed(routes, '192.0.2.1'), perSecond);
  }
});

t.test('a probe says whether a peer is present and answers', async (t) => {
  const { site, device, node } = await newAccount(
    await startOnFakeClock(t, { presence_window_seconds: 40 }),
  );
  const ping = () => device.ask(`POST /nodes/${node.id}/ping`);
  t.strictSame(await ping(), { online: true, rtt_ms: 0 });
  t.has(await device.ask(`POST /devices/${device.id}/ping`), { online: true });

  node.socket.answersPings = false;
  const query = { request_id: 'r', peer_id: node.id, kind: 'node' };
  device.socket.send('presence_query', query);
  const { id } = await node.socket.next('ping');
  t.equal(
    await device.socket.attempt('pong', { id }),
    undefined,
    "the socket is read meanwhile, and another's pong is ignored",
  );
  site.clock.advance(3000);
  t.strictSame(await device.socket.next('presence_result'), {
    ...query,
    online: false,
    reason: 'timeout',
  });
  device.socket.send('presence_query', { ...query, kind: 'device' });
  t.has(await device.socket.next('presence_result'), { online: false, reason: 'not_found' });

  node.socket.answersPings = true;
  site.clock.advance(37_000);
  t.strictSame(await ping(), { online: false, reason: 'offline' });
  await node.socket.attempt('heartbeat', {
    id: device.id,
    storage: { used_bytes: 1, total_bytes: 2 },
  });
  t.has(await ping(), { online: true });
  const figures = {
    used_bytes: 1,
    total_bytes: 2,
    last_seen_at: new Date(site.wallMs()).toISOString(),
  };
  t.has(await device.ask('GET /nodes'), [figures]);
  site.clock.advance(10_000);
  t.has(await device.ask('GET /nodes'), [figures], 'they are the same once they are saved');
});

t.test("push subscriptions are checked, and a browser's needs the relay's keys", async (t) => {
  const { device } = await newAccount(await startNodus(t));
  const endpoint = 'https://push.example.org/1';
  for (const [route, body, status] of [
    ['POST /devices/web-push', { endpoint, keys: { p256dh: 'a', auth: 'b' }, prefs: {} }, 503],
    ['DELETE /devices/web-push', { endpoint }, 200],
    ['DELETE /devices/web-push', {}, 400],
    ['POST /devices/push-token', { token: 't', platform: null }, 200],
    ['POST /devices/push-token', {}, 400],
    ['DELETE /devices/push-token', undefined, 200],
  ])
    t.equal(await device.status(route, body), status, route);
});

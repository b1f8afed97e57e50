import t from 'tap';
import { randomShard } from './support/data.js';
import { command } from './support/operator.js';
import { Device, newAccount } from './support/peers.js';
import { startOnFakeClock } from './support/relay.js';

const [MINUTE_MS, DAY_MS] = [60_000, 86_400_000];

async function register(site, { from, ...fields } = {}) {
  const device = new Device(site);
  device.from = from ?? device.from;
  return (await device.register(fields)).status;
}

t.test('the first account may register for 30 minutes after a start', async (t) => {
  const [prompt, late] = [await startOnFakeClock(t), await startOnFakeClock(t)];
  prompt.clock.skip(30 * MINUTE_MS - 1);
  t.strictSame([await register(prompt), await register(prompt)], [201, 403]);
  late.clock.skip(30 * MINUTE_MS + 1);
  t.match(await new Device(late).register(), { status: 403, body: { error: /nodus-relay allow/ } });
});

for (const registration of ['first', 'closed'])
  t.test(`where registration is ${registration}, an allowed email has a day`, async (t) => {
    const site = await startOnFakeClock(t, { registration });
    site.clock.skip(DAY_MS);
    await command(site, 'allow', ' Prompt@Example.org');
    await command(site, 'allow', 'late@example.org');
    site.clock.skip(DAY_MS - 1);
    t.match(await new Device(site).register(), {
      status: 403,
      body: { error: /nodus-relay allow/ },
    });
    t.equal(await register(site, { email: 'prompt@example.ORG' }), 201);
    site.clock.skip(2);
    t.equal(await register(site, { email: 'late@example.org' }), 403);
  });

t.test('with open registration an address opens 3 accounts a day', async (t) => {
  const [site, from] = [await startOnFakeClock(t, { registration: 'open' }), '127.0.0.2'];
  t.equal(await register(site, { from, email: 'taken@example.org' }), 201);
  t.equal(await register(site, { from, email: 'taken@example.org' }), 409, 'which does not count');
  const racing = await Promise.all([1, 2, 3].map(() => register(site, { from })));
  t.strictSame(racing.sort(), [201, 201, 429]);
  t.equal(await register(site, { from: '127.0.0.3' }), 201);

  site.clock.skip(DAY_MS - MINUTE_MS);
  t.equal(await register(site, { from }), 429);
  await command(site, 'allow', 'friend@example.org');
  t.equal(await register(site, { from, email: 'friend@example.org' }), 201);
  site.clock.skip(2 * MINUTE_MS);
  t.equal(await register(site, { from }), 201);
});

/** Sends up to 40 kB of events, and resolves to how many kB were accepted. */
async function fillLog(peer) {
  for (let kB = 0; kB < 40; kB++) {
    const event = peer.event('FILE_CREATED', {
      file_id: peer.id,
      encrypted_name: 'n'.repeat(1000),
    });
    if ((await peer.batch([event])).applied_event_ids.length === 0) return kB;
  }
  return 40;
}

t.test("with open registration an account's events count against its quota", async (t) => {
  const site = await startOnFakeClock(t, { registration: 'open', buffer_quota_bytes: 20_000 });
  const [{ device, node }, other] = [await newAccount(site), await newAccount(site)];
  const file_id = await device.addFile();
  const acceptedKB = await fillLog(device);
  t.ok(acceptedKB >= 10 && acceptedKB <= 20, `${acceptedKB} kB are accepted`);
  t.equal(await fillLog(node), 0);
  t.has(await device.upload(file_id, node, randomShard(5000)), { status: 507 });
  t.has(await other.device.upload(await other.device.addFile(), other.node, randomShard(5000)), {
    status: 201,
  });
});

t.test('without open registration events do not count', async (t) => {
  const site = await startOnFakeClock(t, { buffer_quota_bytes: 20_000 });
  const { device, node } = await newAccount(site);
  t.equal(await fillLog(device), 40);
  t.has(await device.upload(await device.addFile(), node, randomShard(20_000)), { status: 201 });
});

import t from 'tap';
import { command } from './support/operator.js';
import { fateOf, openAsBrowser } from './support/outcomes.js';
import { Device, PASSWORD, Signer, StorageNode, newAccount } from './support/peers.js';
import { startNodus, startOnFakeClock } from './support/relay.js';

const logOutAll = (device) => device.ask('POST /auth/logout-all');
const changePassword = (device) =>
  device.ask('POST /auth/password', { current_password: PASSWORD, new_password: 'a new password' });

/** Recovers the account on a new device. */
async function recover(device) {
  const [{ site, email }, recoveryKey] = [device, new Signer()];
  await device.ask('PUT /account/recovery', {
    recovery_public_key: recoveryKey.key.toString('base64'),
    current_password: PASSWORD,
  });
  const fresh = new Device(site);
  const { nonce } = await fresh.ask('POST /auth/recovery/challenge', { email });
  const signature = recoveryKey.sign(nonce);
  await fresh.ask('POST /auth/recovery', { email, nonce, signature, ...fresh.fields });
}

const resetPassword = ({ site, email }) => command(site, 'reset-password', email);

/** A pairing code, and a token that pairs `subject` with the node. */
async function invite(maker, node, subject = maker) {
  const { code } = await maker.ask('POST /pairing/codes');
  const pair = { node_id: node.id, device_id: subject.id };
  return { code, token: (await maker.ask('POST /pairing/sessions', pair)).token };
}

async function use(site, { code, token }) {
  const node = new StorageNode(site);
  const { status, body } = await node.redeem(code);
  const verdict = await site.call('POST /pairing/sessions/verify', { token }, { from: node.from });
  return { status, error: body.error, isTokenValid: verdict.body.valid };
}

const ACCEPTED = { status: 200, error: undefined, isTokenValid: true };
const REVOKED = { status: 410, error: 'code_revoked', isTokenValid: false };

for (const [name, revoke] of Object.entries({
  'logout-all': logOutAll,
  'a new password': changePassword,
}))
  t.test(`after ${name} the device comes back, and a thief with its cookie does not`, async (t) => {
    const { site, device, node } = await newAccount(await startOnFakeClock(t));
    const [other, stolen] = [await device.another(), device.auth];
    const thief = await openAsBrowser(site, stolen);
    let cookieAtClose;
    device.socket.ws.on('close', () => (cookieAtClose = device.auth));
    await revoke(device);
    t.equal(await fateOf(device.socket), 1012);
    t.equal(await fateOf(thief), 1012);
    t.equal(await fateOf(other.socket), 4001);
    t.equal(await fateOf(node.socket), 'open');

    t.equal(await fateOf(await openAsBrowser(site, stolen)), 4001);
    t.equal(await device.status('GET /files', undefined, stolen), 401);
    t.equal(await fateOf(await openAsBrowser(site, cookieAtClose)), 'open');
  });

t.test("a logout closes that login's sockets, and a revocation all of the device's", async (t) => {
  const { device } = await newAccount(await startOnFakeClock(t));
  const other = await device.another();
  const [firstSocket, firstCookie] = [other.socket, other.auth];
  await other.logIn(other.email);
  await other.connect();
  await other.site.call('POST /auth/logout', undefined, { headers: firstCookie });
  t.strictSame([await fateOf(firstSocket), await fateOf(other.socket)], [4001, 'open']);
  await device.ask(`DELETE /devices/${other.id}`);
  t.strictSame([await fateOf(other.socket), await fateOf(device.socket)], [4001, 'open']);
});

for (const [name, revoke] of Object.entries({
  'a recovery': recover,
  'reset-password': resetPassword,
}))
  t.test(`${name} closes the sockets of the old logins for good`, async (t) => {
    const { device, node } = await newAccount(await startNodus(t));
    await revoke(device);
    t.strictSame([await fateOf(device.socket), await fateOf(node.socket)], [4001, 'open']);
  });

t.test('codes and tokens are revoked with the device that made them', async (t) => {
  const { site, device, node } = await newAccount(await startOnFakeClock(t));
  const stolen = await device.another();
  const [forItself, forAnother] = [await invite(stolen, node), await invite(stolen, node, device)];
  const owners = await invite(device, node);
  await device.ask(`DELETE /devices/${stolen.id}`);
  t.strictSame(await use(site, forAnother), REVOKED);
  t.strictSame(await use(site, owners), ACCEPTED);
  await stolen.logIn(device.email);
  t.strictSame(await use(site, forItself), REVOKED, 'though the device is active again');
});

for (const [name, revoke] of Object.entries({
  'logout-all': logOutAll,
  'a new password': changePassword,
  'a recovery': recover,
  'reset-password': resetPassword,
}))
  t.test(`${name} revokes all of the account's unspent codes and tokens`, async (t) => {
    const site = await startOnFakeClock(t, { registration: 'open' });
    const [{ device, node }, neighbour] = [await newAccount(site), await newAccount(site)];
    const [own, others] = [await invite(device, node), await invite(await device.another(), node)];
    const [spent, neighbours] = [
      await invite(device, node),
      await invite(neighbour.device, neighbour.node),
    ];
    await use(site, spent);
    await revoke(device);
    t.strictSame(await use(site, own), REVOKED);
    t.strictSame(await use(site, others), REVOKED);
    t.has(await use(site, spent), { status: 409, error: 'code_consumed' });
    t.strictSame(await use(site, neighbours), ACCEPTED);
  });

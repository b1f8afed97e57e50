// Pairing a node with an account, and a device with a node.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { Context } from '../context.js';
import { limited, loggedIn, type Routes } from '../http/route.js';
import { HttpError } from '../protocol/errors.js';
import { formatTime, hex32, id, peerId } from '../protocol/fields.js';
import { digestOf, newPairingCode, pairingCodeDigest } from '../protocol/secrets.js';
import type { Peer } from '../store/peers.js';
import { releaseRevokedNodes } from '../sweeps.js';
import { requireRoom } from './logins.js';
import { peerView } from './peers.js';

const nodeIdentity = z.object({ node_id: peerId, public_key: hex32 });
const redemption = nodeIdentity.extend({ code: z.string().min(1) });
const newNode = nodeIdentity.extend({ capabilities: z.array(id).nullish() });
const pair = z.object({ node_id: id, device_id: id });
const verification = z.object({ token: z.string() });

/** Pairing an active node again changes nothing. Nodes match these errors by their text. */
function addNode(
  context: Context,
  accountId: string,
  { node_id, public_key }: z.infer<typeof nodeIdentity>,
): Peer {
  const { peers, db, absences } = context;
  const known = peers.find(node_id);
  if (!known) requireRoom(context, accountId, 'node');
  else if (!peers.findIn(accountId, 'node', node_id))
    throw new HttpError(409, 'node_owned_elsewhere');
  else if (known.public_key !== public_key) throw new HttpError(409, 'node_key_mismatch');
  peers.putNode(accountId, node_id, public_key);
  const node = peers.get(node_id);
  if (known?.revoked_at !== null) db.afterCommit(() => absences.expect(node, 0));
  return node;
}

export const PAIRING_ROUTES: Routes = {
  'POST /pairing/codes': loggedIn(({ context, login }) => {
    const code = newPairingCode();
    return [
      201,
      { code, expires_at: formatTime(context.pairings.add(pairingCodeDigest(code), login)) },
    ];
  }),

  'POST /pairing/codes/redeem': limited('redeem', async ({ context, body }) => {
    const { db, pairings, clock, activity } = context;
    const redeemed = body(redemption);
    const digest = pairingCodeDigest(redeemed.code);
    const node = db.transaction(() => {
      const code = pairings.findCode(digest);
      if (!code) throw new HttpError(404, 'code_unknown');
      if (code.node_id !== null) throw new HttpError(409, 'code_consumed');
      if (code.is_revoked) throw new HttpError(410, 'code_revoked');
      if (code.expires_at <= clock.wallMs()) throw new HttpError(410, 'code_expired');
      pairings.spendCode(digest, redeemed.node_id);
      return addNode(context, code.account_id, redeemed);
    });
    activity.log.info({ account: node.account_id, node: node.id }, 'a node is paired');
    if (node.is_primary) await releaseRevokedNodes(context, node.account_id);
    return [200, { status: 'ok', account_id: node.account_id, is_primary: node.is_primary === 1 }];
  }),

  'POST /nodes/register': loggedIn(async ({ context, accountId, body }) => {
    const node = body(newNode);
    if (context.peers.findIn(accountId, 'node', node.node_id)?.revoked_at)
      throw new HttpError(409, 'the node is revoked: pair it again with a new code');
    const added = context.db.transaction(() => {
      addNode(context, accountId, node);
      if (node.capabilities?.length) context.peers.setCapabilities(node.node_id, node.capabilities);
      return context.peers.get(node.node_id);
    });
    if (added.is_primary) await releaseRevokedNodes(context, accountId);
    return [201, peerView(added)];
  }),

  'GET /nodes/verify': limited('verifyNode', ({ context, query }) => {
    const node_id = query.get('node_id');
    if (!node_id) throw new HttpError(400, 'node_id is required');
    const node = context.peers.find(node_id);
    return [200, { valid: node?.kind === 'node' && node.revoked_at === null, node_id }];
  }),

  'POST /pairing/sessions': loggedIn(({ context, login, accountId: account_id, body }) => {
    const { peers, pairings, hub } = context;
    const { node_id, device_id } = body(pair);
    const [node, device] = [
      peers.findActive(account_id, 'node', node_id),
      peers.findActive(account_id, 'device', device_id),
    ];
    if (!node || !device) throw new HttpError(404, 'there is no such node or device');
    const token = randomUUID();
    const expires_at = formatTime(pairings.add(digestOf(token), login, { node, device }));
    const push = { node_id, token, device_public_key: device.public_key, expires_at, account_id };
    hub.socketOf(account_id, node_id)?.send('pairing_token_push', push);
    return [201, { token, expires_at, node_id, device_id }];
  }),

  'POST /pairing/sessions/verify': limited('verifyToken', ({ context, body }) => {
    const token = context.pairings.spendToken(digestOf(body(verification).token));
    if (!token || !context.peers.findActive(token.account_id, 'device', token.device_id))
      return [200, { valid: false }];
    const { account_id, node_id, device_public_key, expires_at } = token;
    return [
      200,
      { valid: true, account_id, node_id, device_public_key, expires_at: formatTime(expires_at) },
    ];
  }),
};

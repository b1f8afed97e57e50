// Listing, naming, probing and revoking devices and nodes.
import { z } from 'zod';
import { loggedIn, type LoginCall, type Routes } from '../http/route.js';
import { HttpError } from '../protocol/errors.js';
import { base64Key, peerId, text, timeOrNull } from '../protocol/fields.js';
import { revokePeer } from '../revocation.js';
import type { Peer, PeerKind } from '../store/peers.js';
import { releaseRevokedNodes } from '../sweeps.js';
import { deviceInfo, putDevice } from './logins.js';

const MAX_NAME_LENGTH = 64;

const newDevice = z.object({
  device_id: peerId,
  public_key: base64Key,
  encryption_public_key: base64Key.nullish(),
  device_info: deviceInfo,
});
const renaming = z.object({
  name: text
    .trim()
    .refine((name) => Array.from(name).length <= MAX_NAME_LENGTH, 'must be 64 characters at most'),
});

export function peerView(peer: Peer): object {
  const common = {
    [`${peer.kind}_id`]: peer.id,
    account_id: peer.account_id,
    public_key: peer.public_key,
    status: peer.revoked_at === null ? 'ACTIVE' : 'REVOKED',
    display_name: peer.display_name ?? undefined,
    created_at: timeOrNull(peer.created_at),
    last_seen_at: timeOrNull(peer.last_seen_at) ?? undefined,
  };
  if (peer.kind === 'node') {
    const { used_bytes, total_bytes } = peer;
    const capabilities: unknown = JSON.parse(peer.capabilities);
    return { ...common, capabilities, is_primary: peer.is_primary === 1, used_bytes, total_bytes };
  }
  return {
    ...common,
    encryption_public_key: peer.encryption_public_key ?? undefined,
    revoked_at: timeOrNull(peer.revoked_at) ?? undefined,
    device_info: peer.device_info === null ? undefined : (JSON.parse(peer.device_info) as unknown),
  };
}

function peerInPath({ context, accountId, params }: LoginCall, kind: PeerKind): Peer {
  const peer = context.peers.findIn(accountId, kind, params.id ?? '');
  if (!peer) throw new HttpError(404, `there is no such ${kind}`);
  return peer;
}

const routesFor = (kind: PeerKind): Routes => ({
  [`GET /${kind}s`]: loggedIn(({ context, accountId }) => [
    200,
    context.peers.list(accountId, kind).map(peerView),
  ]),

  [`PATCH /${kind}s/:id`]: loggedIn((call) => {
    const display_name = call.body(renaming).name || null;
    const { id } = peerInPath(call, kind);
    call.context.peers.rename(id, display_name);
    return [200, { [`${kind}_id`]: id, display_name }];
  }),

  [`DELETE /${kind}s/:id`]: loggedIn(async (call) => {
    const peer = peerInPath(call, kind);
    revokePeer(call.context, peer);
    if (kind === 'node') await releaseRevokedNodes(call.context, peer.account_id);
    return [200, { status: 'REVOKED', [`${kind}_id`]: peer.id }];
  }),

  [`POST /${kind}s/:id/ping`]: loggedIn(async (call) => {
    const peer = peerInPath(call, kind);
    if (peer.revoked_at !== null) throw new HttpError(404, `the ${kind} is revoked`);
    return [200, await call.context.hub.probe(peer)];
  }),
});

export const PEER_ROUTES: Routes = {
  ...routesFor('device'),
  ...routesFor('node'),

  'POST /devices/register': loggedIn(({ context, accountId, body }) => {
    const device = body(newDevice);
    putDevice(context, accountId, device);
    return [201, peerView(context.peers.get(device.device_id))];
  }),
};

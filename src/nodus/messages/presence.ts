// Presence, probes and signalling.
import { MessageError } from '../protocol/errors.js';
import { isPortable } from '../protocol/fields.js';
import type { Storage } from '../store/peers.js';
import type { Handlers, Message } from './handler.js';

function markPresent({ context, sender }: Message, storage?: Storage | null): void {
  context.hub.heard(sender.id);
  context.peers.noteSeen(sender.id, sender.kind === 'node' ? storage : undefined);
}

/** The answer is the same for a peer that is offline, unknown or in another account. */
const notConnected = (): MessageError => new MessageError('not_found', 'the peer is not connected');

export function requireOwnNode({ context, sender }: Message, peerId: string): void {
  if (!context.peers.findIn(sender.account_id, 'node', peerId)) throw notConnected();
}

export function forwardTo({ context, sender, envelope }: Message, peerId: string): void {
  if (!isPortable(envelope.payload))
    throw new MessageError(
      'validation_error',
      'the payload is nested too deeply, or is not Unicode text',
    );
  const target = context.hub.socketOf(sender.account_id, peerId);
  if (!target) throw notConnected();
  target.forward(envelope);
}

function signal(
  message: Message,
  { from_peer, to_peer }: { from_peer: string; to_peer: string },
): void {
  if (from_peer !== message.sender.id)
    throw new MessageError('auth_failed', 'from_peer is not the sender');
  forwardTo(message, to_peer);
}

export const PRESENCE_HANDLERS = {
  register(message) {
    markPresent(message);
    if (message.sender.kind === 'node') message.context.offers.offerAll(message.sender);
  },
  heartbeat: (message, { storage }) => markPresent(message, storage),
  pong: ({ context, sender }, { id }) => context.hub.pong(sender.id, id),
  presence_query({ context, socket, sender }, query) {
    const peer = context.peers.findActive(sender.account_id, query.kind, query.peer_id);
    if (!peer) socket.send('presence_result', { ...query, online: false, reason: 'not_found' });
    // The probe is not awaited: the socket's next messages go on meanwhile.
    else
      void context.hub
        .probe(peer)
        .then((probe) => socket.send('presence_result', { ...query, ...probe }));
  },
  webrtc_offer: signal,
  webrtc_answer: signal,
  webrtc_ice_candidate: signal,
  node_shard_fetch(message, payload) {
    // Skip this check for a forged from_peer, so that `signal` refuses it with auth_failed.
    if (payload.from_peer === message.sender.id) requireOwnNode(message, payload.to_peer);
    signal(message, payload);
  },
} satisfies Partial<Handlers>;

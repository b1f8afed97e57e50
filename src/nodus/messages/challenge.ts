// Authenticates a node's socket, by its signature over the challenge nonce.
import type { Context } from '../context.js';
import type { Incoming, Outgoing } from '../protocol/messages.js';
import { isSignedByNode } from '../protocol/secrets.js';
import { CHALLENGE_MS, type PeerSocket } from '../socket/peer-socket.js';
import type { Peer } from '../store/peers.js';

type Failure = Pick<Outgoing['node_auth_result'], 'message' | 'reason'>;

function identify(
  { clock, peers }: Context,
  socket: PeerSocket,
  { node_id, signature }: Incoming['node_auth_response'],
): Peer | Failure {
  if (socket.peer) return { message: 'the socket is already proven' };
  if (!node_id || !signature) return { message: 'node_id and signature are required' };
  if (clock.monotonicMs() - socket.openedMs >= CHALLENGE_MS)
    return { message: 'the challenge has expired' };
  const node = peers.find(node_id);
  if (node?.kind !== 'node') return { message: 'the node is not paired', reason: 'node_not_found' };
  if (node.revoked_at !== null) return { message: 'the node is revoked', reason: 'node_inactive' };
  return isSignedByNode(node, socket.nonce, signature)
    ? node
    : { message: 'the signature is wrong' };
}

/** A socket gets one attempt, since a failure closes it. */
export function answerChallenge(
  context: Context,
  socket: PeerSocket,
  response: Incoming['node_auth_response'],
): void {
  const { peers, hub } = context;
  const node = identify(context, socket, response);
  if (!('id' in node)) {
    socket.send('node_auth_result', { status: 'fail', ...node });
    if (!socket.peer) socket.close(4001, 'unauthorized');
    return;
  }
  hub.admit(socket, node);
  peers.noteSeen(node.id);
  const nodes = peers
    .activeNodes(node.account_id)
    .filter(({ id }) => id !== node.id)
    .map(({ id, public_key }) => ({ node_id: id, public_key }));
  socket.send('node_auth_result', { status: 'ok', ...(nodes.length > 0 && { nodes }) });
  if (node.queued_rebuild) {
    socket.send('rebuild_required', { node_id: node.id, reason: node.queued_rebuild });
    peers.queueRebuild(node.id, null);
  }
}

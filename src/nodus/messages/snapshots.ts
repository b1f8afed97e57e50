// How the primary node sends a snapshot.
import { MINUTE_MS } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import type { Activity } from '../activity.js';
import type { Context, OpenSnapshot } from '../context.js';
import { MessageError } from '../protocol/errors.js';
import { isCompatible, type Incoming } from '../protocol/messages.js';
import { isSignedByNode } from '../protocol/secrets.js';
import type { PeerSocket } from '../socket/peer-socket.js';
import { Promotion, checkCursors, checkSequence } from '../sync/promotion.js';
import { StagedSnapshot } from '../sync/staged-snapshot.js';
import type { Handlers, Message } from './handler.js';

const CHUNK_TIMEOUT_MS = 2 * MINUTE_MS;
const RECONCILE_MS = 10 * MINUTE_MS;

function close({ snapshots, activity }: Context, accountId: string, abortedBy?: unknown): void {
  const snapshot = snapshots.get(accountId);
  snapshots.delete(accountId);
  snapshot?.timeout?.cancel();
  snapshot?.staged.discard().catch((error: unknown) => activity.failed('remove', error));
  if (abortedBy) logFailure(activity, 'a snapshot is aborted', accountId, abortedBy);
}

/** A node ignores errors, so only the log can tell the owner why a rebuild did not happen. */
function logFailure(activity: Activity, what: string, account: string, error: unknown): void {
  const reason = error instanceof MessageError ? error.code : 'snapshot';
  activity.warn(what, reason, { account, cause: messageOf(error) });
}

function checkBegin({ context, sender }: Message, begin: Incoming['snapshot_begin']): void {
  const node = context.peers.get(sender.id);
  if (begin.node_id !== node.id) throw new MessageError('auth_failed', 'node_id is not the sender');
  if (!isCompatible(begin.data_schema_version))
    throw new MessageError(
      'incompatible_version',
      'data_schema_version must have the major version 1',
    );
  if (!isSignedByNode(node, begin.content_hash, begin.signature) || !node.is_primary)
    throw new MessageError('auth_failed', 'a snapshot must be signed by the primary node');
  checkCursors(begin.cursors);
  checkSequence(node, begin);
  if (context.snapshots.has(node.account_id))
    throw new MessageError('rebuild_in_progress', 'another snapshot is open');
}

function awaitChunk({ context, sender, envelope }: Message, snapshot: OpenSnapshot): void {
  snapshot.timeout?.cancel();
  snapshot.timeout = context.clock.after(CHUNK_TIMEOUT_MS, () => {
    const error = new MessageError(
      'validation_error',
      'the snapshot is aborted: no chunk came for 120 s',
    );
    close(context, sender.account_id, error);
    snapshot.socket.refuse(envelope.message_id, error);
  });
}

/** Runs one step of the sender's open snapshot. Any failure aborts the snapshot. */
async function advance(
  { context, sender }: Message,
  id: string,
  step: (snapshot: OpenSnapshot) => void | Promise<void>,
): Promise<void> {
  const snapshot = context.snapshots.get(sender.account_id);
  const begin = snapshot?.staged.begin;
  if (!snapshot?.timeout || begin?.snapshot_id !== id || begin.node_id !== sender.id)
    throw new MessageError('not_found', 'there is no such open snapshot');
  try {
    await step(snapshot);
  } catch (error) {
    close(context, sender.account_id, error);
    throw error;
  }
}

export function abortSnapshotOn(context: Context, socket: PeerSocket): void {
  const accountId = socket.peer?.account_id ?? '';
  const snapshot = context.snapshots.get(accountId);
  if (snapshot?.socket === socket && snapshot.timeout)
    close(context, accountId, 'its socket closed');
}

export const SNAPSHOT_HANDLERS = {
  reconcile({ context, socket, sender }, { content_hash }) {
    const { is_primary, snapshot_hash } = context.peers.get(sender.id);
    if (!is_primary || content_hash === snapshot_hash || context.askedToRebuild.get(sender.id))
      return;
    context.askedToRebuild.set(sender.id, true, RECONCILE_MS);
    socket.send('rebuild_required', { node_id: sender.id, reason: 'restore' });
  },

  snapshot_begin(message, begin) {
    const { context, socket, sender } = message;
    try {
      checkBegin(message, begin);
      const staged = new StagedSnapshot(begin, context.settings);
      const snapshot = { staged, socket, timeout: undefined };
      context.snapshots.set(sender.account_id, snapshot);
      awaitChunk(message, snapshot);
    } catch (error) {
      logFailure(context.activity, 'a snapshot is refused', sender.account_id, error);
      throw error;
    }
  },

  async snapshot_chunk(message, { snapshot_id }) {
    const roomBytes = await message.context.files.roomBytes();
    await advance(message, snapshot_id, (snapshot) => {
      if (snapshot.staged.add(message.envelope.payload)) awaitChunk(message, snapshot);
      // Promoting the snapshot needs about twice its staged size, for rows and indexes.
      if (roomBytes < 2 * snapshot.staged.bytes)
        throw new MessageError('internal_error', "the relay's disk is full");
    });
  },

  snapshot_end: (message, { snapshot_id, final_hash, signature }) =>
    advance(message, snapshot_id, async (snapshot) => {
      const { context, sender } = message;
      const node = context.peers.get(sender.id);
      if (!isSignedByNode(node, final_hash, signature))
        throw new MessageError('auth_failed', 'the signature is wrong');
      snapshot.staged.verify(final_hash);
      snapshot.timeout?.cancel();
      snapshot.timeout = undefined;
      await new Promotion(context, node, snapshot.staged).run();
      close(context, node.account_id);
      context.activity.log.info(
        { account: node.account_id, node: node.id },
        'a snapshot is promoted',
      );
    }),
} satisfies Partial<Handlers>;

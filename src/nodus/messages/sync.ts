// Batches, catch-up and the acks of tombstones.
import { ignore } from '../../util/errors.js';
import { MAX_REPORTED_SEQUENCE, relayOriginOf } from '../protocol/events.js';
import { formatTime } from '../protocol/fields.js';
import type { Cursor } from '../protocol/messages.js';
import { acceptBatch } from '../sync/batches.js';
import { entityOf, finishIfDue, yetToPurge } from '../sync/purges.js';
import type { Handlers, Message } from './handler.js';

/** Sends a node the events and purges that it has missed. It flushes each page, so a backlog takes little memory. */
async function catchUp(
  { context, socket, sender }: Message,
  cursors: readonly Cursor[],
): Promise<void> {
  const { catalogs, peers, offers } = context;
  for (const page of catalogs.live(sender.account_id).log.above(cursors)) {
    const events = page.map((event) => ({ ...event, timestamp: formatTime(event.timestamp) }));
    if (events.length > 0) socket.send('event_batch', { events });
    if (!(await socket.flush())) return;
  }
  const catalog = catalogs.live(sender.account_id);
  for (const page of catalog.tombstones.beingPurged()) {
    for (const tombstone of page)
      if (yetToPurge(peers, catalog, tombstone).includes(sender.id))
        socket.send('purge_tombstone', entityOf(tombstone));
    if (!(await socket.flush())) return;
  }
  offers.offerAgain(sender);
}

/** Records cursors that are ahead of the log. The relay must number its own and renumbered events above them. */
function noteReported({ context, sender }: Message, cursors: readonly Cursor[]): void {
  const { catalogs, peers, db, activity } = context;
  const { account_id: accountId } = sender;
  const others = peers.list(accountId, 'node').filter(({ id }) => id !== sender.id);
  const origins = new Set([relayOriginOf(accountId), ...others.map(({ id }) => id)]);
  const { log } = catalogs.live(accountId);
  const ahead = cursors.filter(
    ({ origin_id, sequence }) =>
      sequence <= MAX_REPORTED_SEQUENCE &&
      origins.delete(origin_id) &&
      sequence > log.highestSeen(origin_id),
  );
  try {
    if (ahead.length > 0) db.transaction(() => ahead.forEach((cursor) => log.noteReported(cursor)));
  } catch (error) {
    // The node reports them again in 30 s, and a full disk must not stop its catch-up.
    activity.failed('sync_hello', error);
  }
}

export const SYNC_HANDLERS = {
  async sync_hello(message, { cursors }) {
    const { context, socket, sender } = message;
    socket.send('sync_status', {
      node_id: sender.id,
      cursors: context.catalogs.live(sender.account_id).log.summary(),
    });
    if (sender.kind !== 'node') return;
    noteReported(message, cursors);
    // A sync_hello that arrived during the last catch-up has stale cursors, and would repeat that catch-up.
    if (message.number <= socket.receivedAtCatchUp) return;
    await catchUp(message, cursors);
    socket.receivedAtCatchUp = socket.received;
  },
  event_batch: ({ context, socket, sender }, { events }) =>
    acceptBatch(context, socket, sender, events),
  // Acks are not needed: the cursors in the node's next sync_hello say what it has.
  batch_ack: ignore,

  async tombstone_ack({ context, sender }, ack) {
    await context.catalogs.write(sender.account_id, (catalog) => {
      const tombstone = catalog.tombstones.find(ack);
      if (!tombstone) return;
      const nowMs = context.clock.wallMs();
      const purged_at = ack.status === 'purged' ? nowMs : null;
      catalog.tombstones.acknowledge(tombstone, {
        node_id: sender.id,
        deleted_at: nowMs,
        purged_at,
      });
      finishIfDue(context.peers, catalog, tombstone, nowMs);
    });
  },
} satisfies Partial<Handlers>;

// Accepts batches of events from peers, and the relay's own events.
import { randomUUID } from 'node:crypto';
import { ignore } from '../../util/errors.js';
import type { Context } from '../context.js';
import { mayEmit, normalisedPayload, relayOriginOf } from '../protocol/events.js';
import type { EventPayloads, EventType, LoggedEvent, SentEvent } from '../protocol/events.js';
import type { Outgoing } from '../protocol/messages.js';
import type { PeerSocket } from '../socket/peer-socket.js';
import type { Catalog } from '../store/catalogs.js';
import type { Identity } from '../store/peers.js';
import type { Category } from '../store/subscriptions.js';
import { applyEvent } from './effects.js';

type Reason =
  | 'origin_mismatch'
  | 'event_type_not_allowed'
  | 'sequence_regression'
  | 'rejected'
  | 'internal_error';

class BatchRefusal extends Error {
  readonly reason: Reason;

  constructor(reason: Reason, cause: string = reason) {
    super(cause);
    this.reason = reason;
  }
}

function checkBatch(sender: Identity, events: readonly SentEvent[], cursor: number): void {
  let previous = cursor;
  for (const { origin_id, type, origin_sequence } of events) {
    if (origin_id !== sender.id) throw new BatchRefusal('origin_mismatch');
    if (!mayEmit(sender.kind, type)) throw new BatchRefusal('event_type_not_allowed');
    if (sender.kind === 'device' && origin_sequence <= previous)
      throw new BatchRefusal(
        'sequence_regression',
        `sequence ${origin_sequence} is not above ${previous}`,
      );
    previous = origin_sequence;
  }
}

const DELETIONS = new Set(['TOMBSTONE_CREATED', 'FILE_DELETED', 'FOLDER_DELETED']);

/** With open registration, events count against the quota. Deletions are allowed even if the buffer is full. */
function requireQuota(
  { settings }: Context,
  catalog: Catalog,
  appended: readonly SentEvent[],
): void {
  if (settings.registration !== 'open') return;
  const isDeleting = appended.length > 0 && appended.every(({ type }) => DELETIONS.has(type));
  const heldBytes = catalog.log.bytes + (isDeleting ? 0 : catalog.locations.bufferedBytes);
  if (heldBytes > settings.buffer_quota_bytes)
    throw new BatchRefusal('rejected', 'the account has reached buffer_quota_bytes');
}

/**
 * One invalid event rejects a device's whole batch, but is only skipped in a node's. A node's events are
 * deduplicated by id and not by sequence, since it resends unacked events and may restart its sequence at 1.
 */
function applyBatch(
  context: Context,
  catalog: Catalog,
  sender: Identity,
  events: readonly SentEvent[],
) {
  const { log } = catalog;
  const nowMs = context.clock.wallMs();
  const notify = (category: Category): void => context.notices.send(sender.account_id, category);
  const cursor = log.cursorOf(sender.id);
  checkBatch(sender, events, cursor);
  const acked: string[] = [];
  const appended: LoggedEvent[] = [];
  let sequence = cursor;
  let hasSkipped = false;
  for (const sent of events) {
    const { event_id, type } = sent;
    const isBehind = sent.origin_sequence <= sequence;
    sequence = Math.max(sequence, sent.origin_sequence);
    if (log.isLogged(event_id) || (sender.kind === 'node' && log.wasSkipped(event_id))) {
      acked.push(event_id);
      continue;
    }
    const event = {
      ...sent,
      // Renumber an event whose sequence is already used, or other nodes would ignore it.
      origin_sequence: isBehind ? Math.max(sequence, log.highestSeen(sender.id)) + 1 : sequence,
      timestamp: sent.timestamp ?? nowMs,
      payload: normalisedPayload(sent),
    };
    const cause = Number.isSafeInteger(event.origin_sequence)
      ? applyEvent(catalog, event, nowMs, notify)
      : 'no sequence number is left';
    if (cause && sender.kind === 'device') throw new BatchRefusal('rejected', `${type}: ${cause}`);
    if (cause) {
      hasSkipped = true;
      log.noteSkipped(event_id);
      context.activity.warn("a node's event is skipped", type, { node: sender.id, cause });
    } else {
      sequence = event.origin_sequence;
      log.append(event);
      appended.push(event);
      acked.push(event_id);
    }
  }
  if (sequence > cursor || hasSkipped) log.advance({ origin_id: sender.id, sequence }, appended);
  if (appended.length > 0 || hasSkipped) requireQuota(context, catalog, appended);
  return { acked, appended, sequence };
}

/** Returns undefined if the database cannot be read, so that the refusal can still be sent. */
function cursorIfReadable({ catalogs }: Context, { id, account_id }: Identity): number | undefined {
  try {
    return catalogs.live(account_id).log.cursorOf(id);
  } catch {
    return undefined;
  }
}

function refusalOf(context: Context, sender: Identity, error: unknown): Outgoing['batch_ack'] {
  const { activity } = context;
  const reason = error instanceof BatchRefusal ? error.reason : 'internal_error';
  if (!(error instanceof BatchRefusal)) activity.failed('event_batch', error);
  else
    activity.warn(`a ${sender.kind}'s batch is refused`, reason, {
      [sender.kind]: sender.id,
      cause: error.message,
    });
  if (sender.kind === 'node') return { applied_event_ids: [] };
  const last_origin_sequence = cursorIfReadable(context, sender);
  return { applied_event_ids: [], ok: false, reason, last_origin_sequence };
}

/** Sends exactly one ack, once the batch is on disk or refused. */
export async function acceptBatch(
  context: Context,
  socket: PeerSocket,
  sender: Identity,
  events: readonly SentEvent[],
): Promise<void> {
  const outcome = await context.catalogs
    .write(sender.account_id, (catalog) => applyBatch(context, catalog, sender, events))
    .catch((error: unknown) => socket.send('batch_ack', refusalOf(context, sender, error)));
  if (!outcome) return;
  const forDevice = sender.kind === 'device' && {
    ok: true,
    last_origin_sequence: outcome.sequence,
  };
  socket.send('batch_ack', { applied_event_ids: outcome.acked, ...forDevice });
  const eventIds = outcome.appended.map(({ event_id }) => event_id);
  announceChange(context, sender.account_id, eventIds, sender.kind);
}

export function announceChange(
  { hub }: Context,
  accountId: string,
  event_ids: string[],
  source: Outgoing['catalog_changed']['source'],
): void {
  if (event_ids.length === 0) return;
  for (const socket of hub.deviceSockets(accountId))
    socket.send('catalog_changed', { event_ids, source });
}

/** Applies and logs an event under the relay's origin, inside a write. Returns its id. */
export function applyOwnEvent<Type extends EventType>(
  catalog: Catalog,
  type: Type,
  payload: EventPayloads[Type],
  nowMs: number,
): string {
  const origin_id = relayOriginOf(catalog.accountId);
  // Base the sequence on the wall clock, so that a relay restored from a backup never reuses a number.
  const sequence = Math.max(Math.floor(nowMs), catalog.log.highestSeen(origin_id) + 1);
  const event = {
    event_id: randomUUID(),
    origin_id,
    origin_sequence: sequence,
    type,
    payload,
    timestamp: nowMs,
  };
  const cause = applyEvent(catalog, event, nowMs, ignore);
  if (cause) throw new Error(`the relay's own ${type} fails: ${cause}`);
  catalog.log.append(event);
  catalog.log.advance({ origin_id, sequence }, [event]);
  return event.event_id;
}
